"""All output goes through here, so that stored text can never drive the terminal."""

import json
from collections.abc import Iterable, Sequence

from django.core.management.base import BaseCommand, CommandError

from django_reactor.inspection import words

#: Exit codes, which tell a run that went wrong from a command that did nothing.
UNSUCCESSFUL, REFUSED, TIMED_OUT = 1, 2, 3
_STYLES = {
    "SUCCESS": ("completed", "succeeded"),
    "ERROR": ("failed", "aborted", "blocked", "interrupted", words.ROLLBACK_FAILED),
    "WARNING": ("paused", "waiting", "halted", "rolling_back", words.RETRYING),
}


class Unsuccessful(CommandError):
    """The command did its work, and the news is bad."""

    def __init__(self, message: str, returncode: int = UNSUCCESSFUL) -> None:
        super().__init__(message, returncode=returncode)


class StateCell(str):
    """A cell of a table that is coloured by the state that it names."""

    __slots__ = ()


def printable(text: object) -> str:
    """On one line, with control and invisible characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


class Console:
    def __init__(self, command: BaseCommand, *, as_json: bool) -> None:
        self._out, self._style, self.as_json = command.stdout, command.style, as_json
        self.errors = command.stderr

    def line(self, text: str = "") -> None:
        self._write(printable(text))

    def warn(self, text: str) -> None:
        """Apart from the output, which a script may be reading."""
        self.errors.write(printable(text), self._style.WARNING)

    def heading(self, text: str) -> None:
        self._write(f"\n{self._style.MIGRATE_HEADING(printable(text))}")

    def json(self, data: object) -> None:
        self._write(json.dumps(data, indent=2))

    def table(self, rows: Iterable[Sequence[str]], indent: str = "") -> None:
        cells = [[(self._text(cell), cell) for cell in row] for row in rows]
        widths = [max(len(text) for text, _ in column) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (
                self._coloured(text, cell) + " " * (width - len(text))
                for (text, cell), width in zip(row, widths, strict=True)
                if width
            )
            self._write((indent + "  ".join(padded)).rstrip())

    def _write(self, text: str) -> None:
        # A run that succeeded must not look failed because the terminal lacks one of its letters.
        encoding = self._out.encoding or "utf-8"
        self._out.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")

    def _text(self, cell: str) -> str:
        return printable(words.state(cell) if isinstance(cell, StateCell) else cell)

    def _coloured(self, text: str, cell: str) -> str:
        for style, states in _STYLES.items():
            if isinstance(cell, StateCell) and cell in states:
                return str(getattr(self._style, style)(text))
        return text
