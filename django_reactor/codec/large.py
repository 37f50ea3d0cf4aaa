"""A large value is marked as it is stored, so that a walk can leave it in the database."""

from functools import cached_property

from django_reactor.codec.secrets.encryption import ANY_SECRET, SEALED, SECRET_TAGS
from django_reactor.codec.tree import Tree, Unread, dumps, loads

#: It begins the text, which is JSON all the same.
MARK = " "
_LARGE = 4096
#: A failure must be able to mask these, so they are always read.
_SECRETIVE = tuple(f'"$":"{tag}"' for tag in (*SECRET_TAGS, SEALED, ANY_SECRET, "url"))


def marked(tree: Tree) -> str:
    """As `dumps`, for a result or for arguments."""
    text = dumps(tree)
    return text if len(text) < _LARGE or any(x in text for x in _SECRETIVE) else MARK + text


class Later:
    """In place of a result's tree, until something reads it."""

    def __init__(self, text: Unread) -> None:
        self._text = text

    @cached_property
    def tree(self) -> Tree:
        return loads(self._text)


def loads_later(text: str) -> "Tree | Later":
    return Later(text) if type(text) is Unread else loads(text)


def ready(tree: "Tree | Later") -> Tree:
    return tree.tree if type(tree) is Later else tree
