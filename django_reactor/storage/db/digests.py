"""Short stand-ins for keys, which every database indexes and compares exactly."""

import hashlib
from uuid import UUID

_OWN_BITS = (1 << 62) - 1


def digest(*parts: object) -> UUID:
    # MariaDB's uuid column refuses some patterns of the version's bits.
    return UUID(int=_hashed(*parts), version=4)


def key_digest(reactor: str, started_by: str, key: object) -> UUID:
    """Its first half depends on the key alone, so that one range of the index finds a key."""
    return UUID(int=_lowest(key) | _hashed(reactor, started_by, key) & _OWN_BITS)


def key_range(key: object) -> tuple[UUID, UUID]:
    return UUID(int=_lowest(key)), UUID(int=_lowest(key) | _OWN_BITS)


def _lowest(key: object) -> int:
    # Marked as version 7, since MariaDB sorts earlier versions by their last bytes.
    return (_hashed(key) >> 64 & ~0xF000 | 0x7000) << 64 | 2 << 62


def _hashed(*parts: object) -> int:
    hashed = hashlib.blake2b(ascii(tuple(map(str, parts))).encode(), digest_size=16)
    return int.from_bytes(hashed.digest())
