"""Reports that SQLite cannot take yet, as files beside it. An atomic step has its only write lock.

Each lasts until its row is written.
"""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from django_reactor.storage.db.database import connection

#: A live process writes its own again and again, so one of this age was left by a killed process.
_ABANDONED_AFTER = 3600.0


def write(reports: Mapping[UUID, Sequence[object]]) -> None:
    if (folder := _folder()) is None:
        return
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        for report_id, values in reports.items():
            draft = folder / f"{report_id.hex}.draft"
            draft.write_text(json.dumps(values))
            draft.replace(folder / report_id.hex)


def read(ids: Collection[UUID]) -> dict[UUID, list[Any]]:
    found, files = {}, _files()
    for report_id in ids if files else ():
        if file := files.get(report_id.hex):
            with suppress(OSError, ValueError):
                found[report_id] = json.loads(file.read_text())
    return found


def discard(ids: Collection[UUID]) -> None:
    names = {report_id.hex for report_id in ids}
    for name, file in _files().items():
        with suppress(OSError):
            if name in names or file.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                file.unlink()
                file.parent.rmdir()  # Refused until it is empty.


def _files() -> dict[str, Path]:
    with suppress(OSError):
        if folder := _folder():
            return {file.name: file for file in folder.iterdir()}
    return {}


def _folder() -> Path | None:
    own = connection()
    return Path(f"{own.settings_dict['NAME']}-reports") if own.vendor == "sqlite" else None
