"""Hands stored values to users' code, a fresh copy each time."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from django_reactor import codec
from django_reactor.codec import large
from django_reactor.definition.inputs.concealment import conceal
from django_reactor.definition.plan import Plan
from django_reactor.errors import MissingRow, ReactorError

Trees = dict[str, codec.Tree]


def decode(tree: codec.Tree, optional: bool = False) -> Any:
    try:
        return codec.decode(tree)
    except MissingRow:
        if optional and codec.is_row(tree):
            return None
        raise


def encode_fields(validated: BaseModel) -> Trees:
    return {name: codec.encode(value, name) for name, value in validated.__dict__.items()}


def validate_inputs(plan: Plan, given: Trees) -> BaseModel:
    """A child's inputs. A model instance among them is fetched only if a validator reads it."""
    try:
        return plan.inputs.validate({n: codec.decode_unfetched(tree) for n, tree in given.items()})
    except Exception:
        note_refused_secrets(plan, given)
        raise


def note_refused_secrets(plan: Plan, given: Trees) -> Trees:
    """A validator may quote text that was to become a secret. Gives those inputs, so marked."""
    marked: Trees = {}
    with suppress(ReactorError):
        for name in given.keys() & plan.inputs.secret_bearing:
            value = conceal(codec.decode_unfetched(given[name]), [(plan.inputs, name)])
            marked[name] = codec.encode(value)
    codec.note_secrets(marked)
    return marked


class LazyValues(Mapping[str, Any]):
    """`context.inputs` and `context.results`."""

    __slots__ = ("_trees",)

    def __init__(self, trees: Trees) -> None:
        self._trees = trees

    def __getitem__(self, name: str) -> Any:
        return codec.decode(large.ready(self._trees[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._trees

    def __iter__(self) -> Iterator[str]:
        return iter(self._trees)

    def __len__(self) -> int:
        return len(self._trees)

    def __repr__(self) -> str:
        return f"<values of {', '.join(self._trees)}>"
