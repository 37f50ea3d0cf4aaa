"""Secrets, encrypted with keys derived from SECRET_KEY and its fallbacks."""

import re
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac
from pydantic import SecretBytes, SecretStr

from django_reactor.codec.refusals import Refusal
from django_reactor.codec.tree import Tree, dumps, loads, tag_of, tagged_nodes
from django_reactor.definition.inputs import secrecy
from django_reactor.errors import CodeMismatch

SECRET_TAGS = frozenset({"secret", "secretbytes"})
SEALED = "sealed"
#: `Secret[T]` or a subclass of a secret type. It occurs only within what is sealed.
ANY_SECRET = "anysecret"
#: Validation takes these as they are, so their secrets are already marked.
_FINAL = SECRET_TAGS | {SEALED, "pydantic", "dataclass", "attrs", "registered", "model"}
# Part of the stored format: another salt would make every stored secret unreadable.
_SALT = "django_reactor.secrets"
_MOST_NOTED = 1000
_read: ContextVar[list[Tree] | None] = ContextVar("secrets_read", default=None)


def write_secret(secret: SecretStr | SecretBytes) -> Tree:
    clear = secret.get_secret_value()
    if not isinstance(clear, str if isinstance(secret, SecretStr) else bytes):
        raise Refusal(
            f"this {type(secret).__name__} holds a {type(clear).__name__}. Give SecretStr a str,"
            " and SecretBytes bytes."
        )
    tag = "secret" if isinstance(clear, str) else "secretbytes"
    data = clear.encode(errors="surrogatepass") if isinstance(clear, str) else clear
    return {"$": tag, "v": _cipher().encrypt(data).decode()}


def seal(tree: Tree) -> Tree:
    """A whole value, encrypted: only validation can say which of its parts are secret."""
    return tree if tag_of(tree) in _FINAL else _sealed(tree)


def is_unvalidated(tree: Tree) -> bool:
    """Whether `seal` made it, so that the secrets in it are not marked."""
    return tag_of(tree) == SEALED and not tree.get("whole")


def encrypt(tree: Tree) -> Tree:
    """A value that is a secret as a whole, such as a URL with a password."""
    return _sealed(tree) | {"whole": True}


def _sealed(tree: Tree) -> Tree:
    return {"$": SEALED, "v": _cipher().encrypt(dumps(tree).encode()).decode()}


def unseal(tree: Tree) -> Tree:
    return loads(_decrypt(tree).get_secret_value())


def read_secret(tree: Tree) -> SecretStr | SecretBytes:
    note_secrets(tree)
    return _decrypt(tree)


def note_secrets(tree: Tree) -> None:
    if (read := _read.get()) is not None:
        read.append(tree)
        del read[:-_MOST_NOTED]


@contextmanager
def noting_secrets() -> Iterator[None]:
    """Within this, `secrets_read` knows of those that came from a map's results or another run."""
    token = _read.set([])
    try:
        yield
    finally:
        _read.reset(token)


def secrets_read() -> list[Tree]:
    """The latest ones, still encrypted."""
    return list(_read.get() or ())


def _decrypt(tree: Tree) -> SecretStr | SecretBytes:
    try:
        data = _cipher().decrypt(tree["v"])
    except InvalidToken:
        raise CodeMismatch(
            "A stored secret cannot be decrypted with SECRET_KEY or its fallbacks. Restore the"
            " key that it was stored with to SECRET_KEY_FALLBACKS."
        ) from None
    if tree["$"] == "secretbytes":
        return SecretBytes(data)
    return SecretStr(data.decode(errors="surrogatepass"))


def secrets_in(tree: Tree) -> list[str]:
    """The clear text of each secret that can be read and is not empty, to scrub messages with."""
    texts = []
    for node in tagged_nodes(tree):
        if node["$"] in SECRET_TAGS:
            with suppress(CodeMismatch):
                texts.append(_as_printed(_decrypt(node).get_secret_value()))
        elif node["$"] == SEALED:
            with suppress(CodeMismatch):
                inside = unseal(node)
                is_bare = node.get("whole") and tag_of(inside) not in ("url", ANY_SECRET)
                texts += _texts_in(inside) if is_bare else secrets_in(inside)
        elif node["$"] == ANY_SECRET:
            texts += _texts_in(node["v"])
        elif node["$"] == "url":
            texts += secrecy.passwords_in(node["v"])
    return [text for text in texts if text]


def _texts_in(tree: Tree) -> list[str]:
    if type(tree) is dict:
        parts = [tree["v"]] if "$" in tree else tree.values()
    elif type(tree) is list:
        parts = tree
    else:
        return [] if tree is None or type(tree) is bool else [str(tree)]
    return [text for part in parts for text in _texts_in(part)]


def _as_printed(clear: str | bytes) -> str:
    try:
        return clear if isinstance(clear, str) else clear.decode()
    except UnicodeDecodeError:
        return repr(clear)[2:-1]


def _cipher() -> MultiFernet:
    return _cipher_for(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)


@lru_cache(maxsize=4)
def _cipher_for(*keys: str | bytes) -> MultiFernet:
    """It encrypts with the first key, and decrypts with any."""
    digests = (salted_hmac(_SALT, "", secret=key, algorithm="sha256").digest() for key in keys)
    return MultiFernet([Fernet(urlsafe_b64encode(digest)) for digest in digests])


#: How every Fernet token begins: its version, and the high bytes of its time.
ANY_TOKEN = "gAAAAA"
#: One that was rewritten is dated zero, which tells it from one that was never under an old key.
ROTATED_TOKEN = "gAAAAAAAAAAA"
# As text, since a column may hold JSON within JSON, as a failure within a value does.
_TAGS = "|".join(sorted({*SECRET_TAGS, SEALED}))
_STORED_SECRET = re.compile(
    rf'("\$\\*": ?\\*"(?P<tag>{_TAGS})\\*", ?\\*"v\\*": ?\\*")(?P<token>[A-Za-z0-9_=-]+)'
)


@dataclass
class Rotation:
    text: str = ""
    #: How many were under a fallback key, and how many are under no known key.
    old: int = 0
    undecryptable: int = 0


def rotate(text: str) -> Rotation:
    """Move the secrets in a stored text to the present SECRET_KEY, and change nothing else."""
    rotation = Rotation()
    present, any_key = _cipher_for(settings.SECRET_KEY), _cipher()

    def rewritten(secret: re.Match[str]) -> str:
        try:
            clear, is_old = present.decrypt(secret["token"]), False
        except InvalidToken:
            try:
                clear, is_old = any_key.decrypt(secret["token"]), True
            except InvalidToken:
                rotation.undecryptable += 1
                return secret[0]
        rotation.old += is_old
        inside = (
            _STORED_SECRET.sub(rewritten, clear.decode()).encode()
            if secret["tag"] == SEALED
            else clear
        )
        if not is_old and inside == clear:
            return secret[0]
        return secret[1] + present.encrypt_at_time(inside, 0).decode()

    rotation.text = _STORED_SECRET.sub(rewritten, text)
    return rotation
