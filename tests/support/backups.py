"""`reame backup` and `reame restore` in this process, and a view of what a store holds."""

from reame.cli.backup_reports import back_up, restore_from
from reame.config.settings import ArcaConfig, Config


def config_of(store):
    return Config(arca=ArcaConfig(remote=store.url))


async def backup(store, file):
    return await back_up(config_of(store), file)


async def restore(store, file):
    lines = []
    lines.append(await restore_from(config_of(store), file, lines.append))
    return "\n".join(lines)


def contents(client, pattern="*"):
    """Each key's value, and its TTL."""
    readers = {
        b"none": lambda _key: None,  # It has just been deleted.
        b"string": client.get,
        b"list": lambda key: client.lrange(key, 0, -1),
        b"hash": client.hgetall,
        b"set": client.smembers,
        b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
    }
    keys = client.scan_iter(pattern, count=1000)
    return {key.decode(): (readers[client.type(key)](key), client.ttl(key)) for key in keys}
