"""What ARCA, or the Redis or Valkey in its place, says of its version and size."""

from typing import Any

from msgspec import Struct
from redis.asyncio import Redis, RedisCluster


class ArcaInfo(Struct, frozen=True):
    # `arca`, `redis` or `valkey`.
    program: str
    # None for the ARCA of Reame 0.1.
    version: str | None
    # ARCA's data is on disk, and Redis's in memory. A Cluster's figures are its primaries' sum.
    used_bytes: int
    # 0 is no limit.
    limit_bytes: int


async def read_arca_info(client: Redis) -> ArcaInfo:
    nodes: list[dict[str, Any]]
    if isinstance(client, RedisCluster):
        await client.initialize()  # Until its first command, it knows no node.
        nodes = [await client.info(target_nodes=node) for node in client.get_primaries()]
    else:
        nodes = [await client.info()]
    program = nodes[0].get("server_name", "redis")
    version = nodes[0].get("reame_version" if program == "arca" else f"{program}_version")
    return ArcaInfo(
        program,
        None if version is None else str(version),  # redis-py reads `1.0` as a number.
        sum(node.get("used_memory", 0) for node in nodes),
        sum(node.get("maxmemory", 0) for node in nodes),
    )
