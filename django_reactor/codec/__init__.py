"""Values to JSON and back, keeping their types. The format is described in docs/values.md."""

from django_reactor.codec.comparison import same
from django_reactor.codec.decoder import (
    Missing,
    Unreadable,
    decode,
    decode_unfetched,
    show,
    unreadable,
)
from django_reactor.codec.encoder import encode
from django_reactor.codec.handles import (
    handle,
    handle_text,
    register_handle,
    register_reader,
)
from django_reactor.codec.presentation import plain
from django_reactor.codec.secrets.encryption import (
    is_unvalidated,
    note_secrets,
    noting_secrets,
    seal,
    secrets_in,
    secrets_read,
)
from django_reactor.codec.tree import Tree, are_plain, dumps, loads
from django_reactor.codec.types.registered import register_type
from django_reactor.codec.types.rows import is_row

__all__ = [
    "Missing",
    "Tree",
    "Unreadable",
    "are_plain",
    "decode",
    "decode_unfetched",
    "dumps",
    "encode",
    "handle",
    "handle_text",
    "is_row",
    "is_unvalidated",
    "loads",
    "note_secrets",
    "noting_secrets",
    "plain",
    "register_handle",
    "register_reader",
    "register_type",
    "same",
    "seal",
    "secrets_in",
    "secrets_read",
    "show",
    "unreadable",
]
