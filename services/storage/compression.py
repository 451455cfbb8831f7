"""Compresses the entries of a checkpoint, which makes them several times smaller on the wire and on the disk."""

from contextlib import suppress
from zlib import crc32

from cramjam import DecompressionError, zstd

from fermtwin.services.storage.errors import CacheError

_QUICKEST = 1
_MARK = b"z"  # No JSON begins with it. A checksum follows, and then the compressed text.
_HEADER_BYTES = 5


def compress(state: bytes) -> bytes:
    return _header(state) + bytes(zstd.compress(state, _QUICKEST))


def decompress(stored: bytes) -> bytes:
    """Return an entry's text. Release 0.1.0 stored that as it is."""
    if not stored.startswith(_MARK):
        return stored
    with suppress(DecompressionError):
        state = bytes(zstd.decompress(stored[_HEADER_BYTES:]))
        if stored.startswith(_header(state)):
            return state
    raise CacheError("a checkpoint is damaged, and will be made again from the log")


def _header(state: bytes) -> bytes:
    return _MARK + crc32(state).to_bytes(4)
