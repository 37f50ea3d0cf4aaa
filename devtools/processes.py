"""Child processes that never outlive the process that started them."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

# `read` returns when its pipe closes, which happens even if we are killed outright.
_KILL_GROUP_WHEN_STDIN_CLOSES = 'read _; kill -s KILL -- "-$0"'


class Process:
    """A command in a process group of its own, with its output in the file `log`.

    `options` go to `subprocess.Popen`. Call `close()` when done with it.
    """

    def __init__(self, command: Sequence[str | Path], log: Path, **options: Any) -> None:
        self.command = [str(part) for part in command]
        self.log = log
        with log.open("wb") as output:
            self._popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )
        self.pid = self._popen.pid
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _KILL_GROUP_WHEN_STDIN_CLOSES, str(self.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def output(self) -> str:
        """What it has written so far, to stdout and stderr."""
        return self.log.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    def wait(self, timeout: float = 60) -> int:
        """Wait for it to exit, and return its exit code (minus the signal, if one ended it)."""
        return self._popen.wait(timeout)

    def send_signal(self, number: int) -> None:
        """Signal the process alone, not its children."""
        self._popen.send_signal(number)

    def terminate(self, timeout: float = 60) -> int:
        """Send SIGTERM as a process manager would, and return the exit code."""
        self.send_signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> None:
        """SIGKILL it and its children, and wait for it to be gone."""
        self._signal_group(signal.SIGKILL)
        self.wait()

    def freeze(self) -> None:
        """Stop it and its children until `thaw()`."""
        self._signal_group(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_group(signal.SIGCONT)

    def close(self) -> None:
        """Kill whatever is left of it."""
        if self._watchdog.returncode is None:
            self.kill()
            self._watchdog.kill()
            self._watchdog.communicate()

    def _signal_group(self, number: int) -> None:
        # macOS answers PermissionError for a group that holds only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)
