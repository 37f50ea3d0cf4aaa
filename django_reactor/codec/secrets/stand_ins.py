"""A copy of an exception that may leave the process: its class, text and lines, but no secret.

Error trackers send each frame's variables, so its traceback has none. Masking them would not do:
they also hold what was made from a secret, such as an Authorization header, and items that are not
yet known to be secret.
"""

import ast
import linecache
from contextlib import suppress
from functools import lru_cache
from traceback import FrameSummary, extract_tb, walk_tb
from types import CodeType, TracebackType
from typing import Any, NamedTuple, cast

from django_reactor.codec.secrets.masks import Mask
from django_reactor.definition import backtrace


def stand_in(error: BaseException, mask: Mask, *, is_a_steps: bool = False) -> BaseException:
    """With its causes, notes and members. Its `__class__` is always the original's."""
    copies: dict[int, BaseException] = {}

    def copy_of(link: BaseException) -> BaseException:
        if id(link) not in copies:
            members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
            copy = _copy(link, [copy_of(member) for member in members], mask)
            frames = backtrace.past_the_engine(link) if is_a_steps else link.__traceback__
            copies[id(link)] = copy.with_traceback(_traceback_like(frames, mask))
        return copies[id(link)]

    for link in backtrace.chain(error):
        copy = copy_of(link)
        if link.__cause__ is not None:
            copy.__cause__ = copy_of(link.__cause__)
        elif link.__context__ is not None and not link.__suppress_context__:
            copy.__context__ = copy_of(link.__context__)
    return copy_of(error)


def exc_info(
    copy: BaseException,
) -> tuple[type[BaseException], BaseException, TracebackType | None]:
    """With the original's class, which `type()` may not give."""
    return copy.__class__, copy, copy.__traceback__


def _copy(error: BaseException, members: list[BaseException], mask: Mask) -> BaseException:
    kind, text = error.__class__, mask.readable(error)
    if isinstance(error, BaseExceptionGroup):
        arguments = [mask.readable(error.message), members]
    elif all(map(_is_plain, error.args)):
        arguments = mask.data(list(error.args))
    else:
        arguments = [text]
    copy = _rebuilt(kind, arguments, text)
    if copy is None:
        copy = _look_alike(cast(type, kind))(*arguments)
        vars(copy)["_text"] = text
    vars(copy).update(_attributes(error, mask) | vars(copy))
    if isinstance(notes := vars(error).get("__notes__"), list | tuple):
        copy.__notes__ = [mask.readable(note) for note in notes]
    return copy


def _rebuilt(kind: type[BaseException], arguments: list[Any], text: str) -> BaseException | None:
    """Other constructors may want anything, and do anything."""
    with suppress(TypeError):
        if kind.__module__ == "builtins" and str(copy := kind(*arguments)) == text:
            return copy if type(copy) is kind else None
    return None


@lru_cache(maxsize=256)
def _look_alike(kind: type[BaseException]) -> type[BaseException]:
    """Not a subclass, which some classes refuse and others keep a register of."""
    bases = (ExceptionGroup, BaseExceptionGroup, Exception, BaseException)
    namespace = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__class__": property(lambda self: kind),
        "__str__": lambda self: self._text,
    }
    return type(kind.__name__, (next(b for b in bases if issubclass(kind, b)),), namespace)


def _attributes(error: BaseException, mask: Mask) -> dict[str, Any]:
    """Such as a status code, to filter reports by. Containers stay, empty: Django reads some."""
    return {
        name: mask.data(value) if _is_plain(value) else type(value)()
        for name, value in vars(error).items()
        if _is_plain(value) or type(value) in (list, tuple, dict)
    }


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (str, int, float, bool)


#: More lines around a frame's own than Sentry or Django's error reports show.
_CONTEXT = 15


class _Span(NamedTuple):
    lineno: int
    end_lineno: int
    col_offset: int = -1
    end_col_offset: int = -1


class _MaskedSource(NamedTuple):
    """Takes the place of a module's loader, which Django and Sentry ask before they read a file."""

    lines: list[str]

    def get_source(self, module: str) -> str:
        return "".join(self.lines)


def _traceback_like(original: TracebackType | None, mask: Mask) -> TracebackType | None:
    places = zip(walk_tb(original), extract_tb(original, limit=2**31 - 1), strict=True)
    traceback = None
    for (frame, _), place in reversed(list(places)):
        inner, traceback = traceback, _frame_at(place, frame.f_globals.get("__name__"), mask)
        traceback.tb_next = inner
    return traceback


def _frame_at(place: FrameSummary, module: object, mask: Mask) -> TracebackType:
    file, first = place.filename, place.lineno or 1
    span = _Span(first, max(first, place.end_lineno or first))
    namespace: dict[str, Any] = {"__name__": module}
    if mask and _shows_a_secret(file, span, mask):
        file = f"{file} (masked)"
        namespace["__loader__"] = _masked_source(place.filename, file, mask)
    elif place.colno is not None and place.end_colno is not None:
        span = span._replace(col_offset=place.colno, end_col_offset=place.end_colno)
    try:
        # Only running code makes a frame.
        exec(_code_that_raises(file, place.name, span), namespace, {})
    except LookupError as error:
        raised = cast(TracebackType, error.__traceback__)
    return cast(TracebackType, raised.tb_next)


def _shows_a_secret(file: str, span: _Span, mask: Mask) -> bool:
    lines = linecache.getlines(file)
    shown = "".join(lines[max(0, span.lineno - _CONTEXT) : span.end_lineno + _CONTEXT])
    return mask.text(shown) != shown


def _masked_source(file: str, alias: str, mask: Mask) -> _MaskedSource:
    # On top of what earlier reports masked, since another thread may still be printing one.
    earlier = linecache.getlines(alias if alias in linecache.cache else file)
    lines = [mask.text(line) for line in earlier]
    linecache.cache[alias] = (sum(map(len, lines)), None, lines, alias)
    return _MaskedSource(lines)


@lru_cache(maxsize=1024)
def _code_that_raises(file: str, function: str, span: _Span) -> CodeType:
    tree = ast.parse("raise LookupError")
    for node in ast.walk(tree.body[0]):
        if isinstance(node, ast.stmt | ast.expr):
            vars(node).update(span._asdict())
    return compile(tree, file, "exec").replace(co_name=function, co_qualname=function)
