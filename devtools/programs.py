"""Find a server's program, and install it if it is missing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# Where Debian and Homebrew put servers that are not on an ordinary user's PATH.
_OFF_PATH = (
    "usr/sbin",
    "usr/lib/postgresql/*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)


def find_program(name: str, *, apt: str, brew: str) -> Path:
    """The path of the program `name`, which comes in the packages `apt` and `brew`."""
    if not _search(name):
        _install(name, apt=apt, brew=brew)
    if found := _search(name):
        return Path(found)
    raise RuntimeError(f"{name} is still missing after installing it. Add its folder to PATH.")


def _search(name: str) -> str | None:
    folders = [
        str(folder) for place in _OFF_PATH for folder in sorted(Path("/").glob(place), reverse=True)
    ]
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *folders]))


def _install(name: str, *, apt: str, brew: str) -> None:
    if shutil.which("apt-get"):
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        apt_get = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        commands = [[*apt_get, "update"], [*apt_get, "install", "--no-install-recommends", apt]]
    elif shutil.which("brew"):
        commands = [["brew", "install", brew]]
    else:
        raise RuntimeError(f"{name} is missing, and so are apt and Homebrew. Install it on PATH.")
    print(f"{name} is missing. Installing it: {' '.join(commands[-1])}", file=sys.stderr)
    for command in commands:
        subprocess.run(command, check=True)
