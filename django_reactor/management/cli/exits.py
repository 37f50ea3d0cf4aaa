"""Exit codes, which tell a run that went wrong from a command that did nothing."""

from django.core.management.base import CommandError

UNSUCCESSFUL, REFUSED, TIMED_OUT = 1, 2, 3


class Unsuccessful(CommandError):
    """The command did its work, and the news is bad."""

    def __init__(self, message: str, returncode: int = UNSUCCESSFUL) -> None:
        super().__init__(message, returncode=returncode)
