"""The stored form of a value: JSON in which a dict with a "$" key stands for another type.

A level of a value takes at most two levels of its tree, and two frames of any walk over it.
That is what lets the deepest value fit within Python's recursion limit.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

Tree: TypeAlias = Any

MAX_DEPTH = 200
STRUCTURE_TAGS = frozenset({"attrs", "dataclass", "namedtuple", "pydantic"})
# The keys under which a structure holds its attributes by name.
SECTIONS = ("v", "extra", "private")
_PLAIN = frozenset({str, int, float, bool, type(None)})
_MOST_PLAIN_PARTS = 500

_write = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def dumps(tree: Tree) -> str:
    """Compact JSON in ASCII, which every database keeps unchanged in a text column."""
    return _write(tree)


class Unread(str):
    """In place of text that has been left in the database."""

    fetch: Callable[[], str]


def loads(text: str | bytes) -> Tree:
    return json.loads(text.fetch() if type(text) is Unread else text)


def tag_of(tree: Tree) -> str | None:
    return tree.get("$") if type(tree) is dict else None


def tagged_nodes(tree: Tree) -> Iterator[Tree]:
    """Every tagged part of the tree at any depth, except the structures that hold them."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if type(node) is list:
            pending.extend(reversed(node))
        elif type(node) is not dict:
            continue
        elif "$" not in node:
            pending.extend(reversed(node.values()))
        elif node["$"] in STRUCTURE_TAGS:
            pending.extend(list(node[key].values()) for key in SECTIONS if key in node)
        else:
            yield node
            pending += node.get("with"), node.get("v")


def has_surrogates(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def write_text(text: str) -> Tree:
    """JSON would join two lone surrogates into one character, so such text goes as bytes."""
    if text.isascii() or not has_surrogates(text):
        return text
    return {"$": "str", "v": b64encode(text.encode(errors="surrogatepass")).decode()}


def read_text(tree: Tree) -> str:
    if isinstance(tree, str):
        return tree
    return b64decode(tree["v"]).decode(errors="surrogatepass")


def pairs(keys_and_items: list[Any]) -> Iterator[tuple[Any, Any]]:
    """A tagged dict holds its keys and items in one flat list, which saves a level."""
    return zip(keys_and_items[::2], keys_and_items[1::2], strict=True)


def are_plain(values: Iterable[object]) -> bool:
    """Whether these values or trees are small, and of JSON's types alone.

    Turning one of those into the other runs no user's code and makes no query.
    """
    pending: list[Any] = [*values]
    for _ in range(_MOST_PLAIN_PARTS):
        if not pending:
            return True
        kind = type(node := pending.pop())
        if kind is dict and "$" not in node and len(node) < _MOST_PLAIN_PARTS:
            pending += (*node, *node.values())
        elif kind is list and len(node) < _MOST_PLAIN_PARTS:
            pending += node
        elif kind not in _PLAIN:
            return False
    return False
