"""Turns any exception into a `Failure` that can be stored, and reads it back."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from django_reactor.definition import backtrace, paths
from django_reactor.definition.outcomes import Failure
from django_reactor.errors import UnstorableValue
from django_reactor.storage import codec

MAX_REASON_LENGTH = 4000
_PLAIN_FIELDS = ("reactor", "step", "path", "index", "exception_class", "deliberate")


def capture(error: BaseException, secrets: Iterable[str] = ()) -> Failure:
    """A new `Failure` for `error`, with each of `secrets` masked. The caller says where it was."""
    # A message may quote a secret, which escapes some of its characters.
    forms = {form for secret in secrets for form in (secret, repr(secret)[1:-1])}
    hidden = sorted(forms, key=len, reverse=True)
    if isinstance(error, Failure):
        reason = readable(error.reason, hidden) or readable(error, hidden)
        failure = Failure(reason or type(error).__name__)
        failure.retry, failure.deliberate = error.retry, error.deliberate
        try:
            codec.encode(error.data, "data")
            failure.data = _masked(error.data, hidden) if hidden else error.data
        except UnstorableValue as problem:
            failure.reason += f" (Its data was not kept. {problem})"
    else:
        failure = Failure(readable(error, hidden) or type(error).__name__)
        failure.deliberate = False
    failure.exception_class = type(error).__name__
    if isinstance(error, Failure) and error.reactor:
        failure.exception_class = error.exception_class
    failure.exception = failure.__cause__ = error
    frames, failure.frames_omitted = backtrace.capture(error)
    failure.backtrace = [
        backtrace.Frame(f.file, f.line, f.function, readable(f.source, hidden), f.exception_class)
        for f in frames
    ]
    return failure


def readable(subject: object, secrets: Sequence[str] = ()) -> str:
    """Text that every database and log can hold, whatever `subject` does when it is printed."""
    try:
        text = "".join([str(subject), ""])  # A plain str, whatever subclass it gave.
    except Exception:
        return f"({type(subject).__name__} could not be printed)"
    text = _masked(text, secrets)
    if len(text) > MAX_REASON_LENGTH:
        text = f"{text[:MAX_REASON_LENGTH]}... ({len(text) - MAX_REASON_LENGTH} more characters)"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def _masked(data: Any, secrets: Sequence[str]) -> Any:
    if type(data) is dict:
        return {_masked(key, secrets): _masked(value, secrets) for key, value in data.items()}
    if type(data) in (list, tuple, set, frozenset):
        return type(data)(_masked(item, secrets) for item in data)
    for secret in secrets if type(data) is str else ():
        data = data.replace(secret, "**********")
    return data


def dumps(failure: Failure, *, backtrace: bool = True) -> str:
    stored = {name: getattr(failure, name) for name in _PLAIN_FIELDS}
    try:
        data = codec.encode(failure.data, "data")
    except UnstorableValue:  # Read back from another record, it may hold a row that has gone.
        data = None
    frames = [frame.parts() for frame in failure.backtrace] if backtrace else []
    stored |= {"reason": str(failure.reason), "data": data, "retry": bool(failure.retry)}
    return json.dumps({**stored, "frames": frames, "omitted": failure.frames_omitted})


def loads(text: str) -> Failure:
    stored = json.loads(text)
    failure = Failure(stored["reason"], stored["retry"], data=codec.show(stored["data"]))
    for name in _PLAIN_FIELDS:
        setattr(failure, name, stored[name])
    failure.backtrace = [backtrace.Frame(*parts) for parts in stored["frames"]]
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
