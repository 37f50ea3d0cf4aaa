"""The frames of an exception and its causes, capped so that a stack overflow stays small."""

import linecache
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from traceback import walk_tb
from types import CodeType, TracebackType
from typing import NamedTuple, Self

MAX_FRAMES = 100
MAX_SOURCE_LENGTH = 200
MAX_LINKS, MAX_MESSAGE_LENGTH = 20, 500
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


class Frame(str):
    """One line of a backtrace, with its parts as attributes."""

    __slots__ = ("exception_class", "file", "function", "line", "source")

    file: str
    line: int
    function: str
    source: str
    #: Which exception of the chain passed through this frame.
    exception_class: str

    def __new__(cls, file: str, line: int, function: str, source: str, raised: str) -> Self:
        frame = super().__new__(cls, f'File "{file}", line {line}, in {function}: {source}')
        frame.file, frame.line, frame.function = file, line, function
        frame.source, frame.exception_class = source, raised
        return frame

    def parts(self) -> tuple[str, int, str, str, str]:
        return self.file, self.line, self.function, self.source, self.exception_class

    def __reduce__(self) -> tuple[type[Self], tuple[str, int, str, str, str]]:
        return type(self), self.parts()


class Link(NamedTuple):
    """One exception of a chain. One that was never raised has no frames."""

    exception_class: str
    message: str
    #: How many of the backtrace's frames are its own, and how many were left out of their middle.
    frames: int
    omitted: int
    #: How many exceptions were left out before it.
    skipped: int = 0

    def __str__(self) -> str:
        return f"{self.exception_class}: {self.message}" if self.message else self.exception_class


class Backtrace(list[Frame]):
    """Frames, first cause first, with the exceptions that they belong to if there are several."""

    def __init__(self, frames: Iterable[Frame] = (), links: Iterable[Link] = ()) -> None:
        super().__init__(frames)
        self.links = list(links)


def capture(error: BaseException, readable: Callable[[object], str]) -> tuple[Backtrace, int]:
    """Also says how many frames were left out. Each exception keeps both ends of its own."""
    errors = list(chain(error))[::-1]
    stacks = [_places(link) for link in errors]
    total, skipped = sum(map(len, stacks)), max(0, len(errors) - MAX_LINKS)
    middle = slice(MAX_LINKS // 2, MAX_LINKS // 2 + skipped)
    del errors[middle], stacks[middle]
    most, found = _fair_share([len(stack) for stack in stacks]), Backtrace()
    for place, (link, stack) in enumerate(zip(errors, stacks, strict=True)):
        name, omitted = type(link).__name__, max(0, len(stack) - most)
        del stack[most // 2 : most // 2 + omitted]
        for code, line in stack:
            source = readable(_source(code.co_filename, line))
            found.append(Frame(code.co_filename, line or 0, code.co_name, source, name))
        if len(errors) > 1:
            message, gap = readable(link)[:MAX_MESSAGE_LENGTH], skipped * (place == middle.start)
            found.links.append(Link(name, message, len(stack), omitted, gap))
    return found, total - len(found)


def _places(error: BaseException) -> list[tuple[CodeType, int]]:
    return [(frame.f_code, line) for frame, line in walk_tb(past_the_engine(error))]


def past_the_engine(error: BaseException) -> TracebackType | None:
    """The engine's way to a step says nothing about why that step failed."""
    rest = error.__traceback__
    while rest and is_ours(rest.tb_frame.f_code.co_filename):
        rest = rest.tb_next
    return rest or error.__traceback__


def _fair_share(sizes: list[int]) -> int:
    """The most frames that each may keep, if the short ones leave their room to the long."""
    room = MAX_FRAMES
    for served, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - served)):
            return share
        room -= size
    return MAX_FRAMES


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


def _source(file: str, line: int | None) -> str:
    return linecache.getline(file, line or 0).strip()[:MAX_SOURCE_LENGTH]


def chain(error: BaseException) -> Iterator[BaseException]:
    """The exception, its causes and the members of its groups, each once."""
    seen: set[int] = set()
    pending: list[BaseException | None] = [error]
    while pending:
        link = pending.pop()
        if link is None or id(link) in seen:
            continue
        seen.add(id(link))
        yield link
        explicit = link.__cause__ is not None or link.__suppress_context__
        pending.append(link.__cause__ if explicit else link.__context__)
        if isinstance(link, BaseExceptionGroup):
            pending.extend(link.exceptions)
