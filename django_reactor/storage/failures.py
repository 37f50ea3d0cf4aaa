"""Turns any exception into a `Failure` that can be stored, and reads it back."""

import json
from collections.abc import Iterable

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
        failure.retry, failure.data, failure.deliberate = error.retry, error.data, error.deliberate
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


def readable(subject: object, secrets: Iterable[str] = ()) -> str:
    """Text that every database and log can hold, whatever `subject` does when it is printed."""
    try:
        text = str(subject)
    except Exception:
        return f"({type(subject).__name__} could not be printed)"
    for secret in secrets:
        text = text.replace(secret, "**********")
    if len(text) > MAX_REASON_LENGTH:
        text = f"{text[:MAX_REASON_LENGTH]}... ({len(text) - MAX_REASON_LENGTH} more characters)"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def dumps(failure: Failure) -> str:
    stored = {name: getattr(failure, name) for name in _PLAIN_FIELDS}
    try:
        data = codec.encode(failure.data, "data")
    except UnstorableValue as error:
        data, failure.data = None, None
        failure.reason += f" (Its data was not kept. {error})"
    frames = [frame.parts() for frame in failure.backtrace]
    stored |= {"reason": failure.reason, "data": data, "retry": bool(failure.retry)}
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
