"""The bytes of a stored block. docs/formats.md describes them."""

import struct

import numpy as np
import xxhash
import zstandard

from reame_workers.backends.protocol import Payload

FORMAT_VERSION = 1

_MAGIC = b"REAMEKV\0"
_RAW, _ZSTD_PLANES = 0, 1
# Magic, version, codec, payload size and key. The checksum follows, then the body.
_HEADER = struct.Struct("<8sIIQ32s")
_BODY_OFFSET = _HEADER.size + 8


class DamagedBlockError(Exception):
    pass


def encode_block(key: bytes, payload: Payload, *, compress: bool) -> bytes:
    codec = _ZSTD_PLANES if compress else _RAW
    header = _HEADER.pack(_MAGIC, FORMAT_VERSION, codec, len(payload), key)
    body = payload.data
    if compress:
        # The low byte of an f16 is close to random. The high bytes compress well once separated.
        planes = np.concatenate([payload[0::2], payload[1::2]])
        body = memoryview(zstandard.ZstdCompressor(level=1).compress(planes.data))
    return b"".join([header, _checksum(header, body), body])


def decode_block(key: bytes, data: bytes) -> Payload:
    if len(data) < _BODY_OFFSET:
        raise DamagedBlockError("truncated")
    magic, version, codec, size, stored_key = _HEADER.unpack_from(data)
    body = memoryview(data)[_BODY_OFFSET:]
    if (magic, version, stored_key) != (_MAGIC, FORMAT_VERSION, key):
        raise DamagedBlockError("not the block that was asked for")
    if data[_HEADER.size : _BODY_OFFSET] != _checksum(data[: _HEADER.size], body):
        raise DamagedBlockError("wrong checksum")
    if codec == _RAW and len(body) == size:
        return np.frombuffer(body, np.uint8)
    try:
        if codec != _ZSTD_PLANES or zstandard.frame_content_size(body) != size:
            raise DamagedBlockError("wrong codec or size")
        planes = np.frombuffer(zstandard.ZstdDecompressor().decompress(body), np.uint8)
    except zstandard.ZstdError as error:
        raise DamagedBlockError(str(error)) from None
    except (MemoryError, OverflowError):
        raise DamagedBlockError(f"no room for its {size} bytes") from None
    payload = np.empty(size, np.uint8)
    payload[0::2], payload[1::2] = np.split(planes, [(size + 1) // 2])
    return payload


def _checksum(header: bytes, body: memoryview) -> bytes:
    checksum = xxhash.xxh3_64(header)
    checksum.update(body)
    return checksum.digest()
