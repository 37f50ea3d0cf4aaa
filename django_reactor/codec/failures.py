"""Turns any exception into a `Failure` that can be stored, and reads it back."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from itertools import starmap
from typing import Any

from django_reactor import codec
from django_reactor.codec.secrets.masks import Mask
from django_reactor.codec.secrets.stand_ins import stand_in
from django_reactor.codec.tree import SECTIONS, STRUCTURE_TAGS, Tree
from django_reactor.codec.types.conversions import CONVERSIONS
from django_reactor.definition import backtrace, paths
from django_reactor.definition.outcomes import Failure
from django_reactor.errors import UnstorableValue

_PLAIN_FIELDS = ("reactor", "step", "path", "index", "exception_class", "deliberate")


def capture(error: BaseException, secrets: Iterable[str] = ()) -> Failure:
    """A new `Failure` for `error`, with each of `secrets` masked. The caller says where it was."""
    mask = Mask(secrets)
    if isinstance(error, Failure):
        reason = mask.readable(error.reason) or mask.readable(error)
        failure = Failure(reason or type(error).__name__)
        failure.retry, failure.deliberate = error.retry, error.deliberate
        try:
            tree = codec.encode(error.data, "data")
            masked = _with_texts(tree, mask.text) if mask else tree
            failure.data = error.data if masked == tree else codec.show(masked)
        except UnstorableValue as problem:
            failure.reason += f" (Its data was not kept. {problem})"
    else:
        failure = Failure(mask.readable(error) or type(error).__name__)
        failure.deliberate = False
    failure.exception_class = type(error).__name__
    if isinstance(error, Failure) and error.reactor:
        failure.exception_class = error.exception_class
    failure.exception = error
    # A caller may raise the failure, and whatever reports that prints its cause.
    failure.__cause__ = stand_in(error, mask) if mask else error
    failure.backtrace, failure.frames_omitted = backtrace.capture(error, mask.readable)
    return failure


def readable(subject: object, secrets: Iterable[str] = ()) -> str:
    return Mask(secrets).readable(subject)


def dumps(failure: Failure, *, backtrace: bool = True) -> str:
    stored = {name: getattr(failure, name) for name in _PLAIN_FIELDS}
    try:
        data = codec.encode(failure.data, "data")
    except UnstorableValue:  # Read back from another record, it may hold a row that has gone.
        data = None
    frames = [frame.parts() for frame in failure.backtrace] if backtrace else []
    stored |= {"reason": str(failure.reason), "data": data, "retry": bool(failure.retry)}
    if backtrace and (links := getattr(failure.backtrace, "links", None)):
        stored["chain"] = links
    return json.dumps({**stored, "frames": frames, "omitted": failure.frames_omitted})


def loads(text: str, show: Callable[[Tree], Any] = codec.show) -> Failure:
    stored = json.loads(text)
    failure = Failure(stored["reason"], stored["retry"], data=show(stored["data"]))
    for name in _PLAIN_FIELDS:
        setattr(failure, name, stored[name])
    failure.backtrace = backtrace.Backtrace(
        starmap(backtrace.Frame, stored["frames"]), starmap(backtrace.Link, stored.get("chain", ()))
    )
    failure.frames_omitted = stored["omitted"]
    return failure


def placed(failure: Failure, reactor: str, path: str) -> Failure:
    failure.reactor, failure.path = reactor, path
    failure.step, failure.index = paths.top_step(path) or None, paths.element_index(path)
    return failure


def _shown(failure: Failure) -> str:
    return readable(failure.reason) if failure.deliberate else failure.exception_class


# A failure inside a value, as in a map's `list(results.failures)`.
codec.register_handle(Failure, "failure", partial(dumps, backtrace=False), loads, _shown)


_HOLDERS = frozenset({"tuple", "set", "frozenset", "dict", "ordereddict", "safe"})
#: Their details repeat their text.
_TEMPLATES = frozenset({"lazy", "validationerror"})


def _with_texts(tree: Tree, change: Callable[[str], str]) -> Tree:
    """Every text is changed, whatever holds it, but no tag, class path or field name."""
    if type(tree) is list:
        return [_with_texts(item, change) for item in tree]
    if type(tree) is not dict:
        return change(tree) if type(tree) is str else tree
    if "$" not in tree:
        return {change(key): _with_texts(item, change) for key, item in tree.items()}
    if tree["$"] in STRUCTURE_TAGS:
        return tree | {
            section: {name: _with_texts(item, change) for name, item in tree[section].items()}
            for section in SECTIONS
            if section in tree
        }
    if tree["$"] not in _HOLDERS and tree["$"] not in CONVERSIONS:
        return tree
    content = _with_texts(tree["v"], change)
    if tree["$"] in _TEMPLATES and content != tree["v"]:
        return {"$": tree["$"], "v": content}
    return tree | {"v": content}
