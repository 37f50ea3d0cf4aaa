"""The list of workers: each process signs in, reports now and then, and lapses if it stops."""

from typing import TYPE_CHECKING

from django_reactor.storage.db import tables
from django_reactor.storage.db.database import Now, lone_statement

if TYPE_CHECKING:
    from django_reactor.models import Worker

#: A row outlasts its worker, to tell that worker's traces in Redis from a stock RQ worker.
_KEPT_FOR = 3600


def report(worker: "Worker", good_for: float) -> None:
    rows, until = tables.Worker.objects, Now() + good_for
    with lone_statement():
        if not rows.filter(id=worker.id).update(load=worker.load, alive_until=until):
            worker.alive_until = until
            rows.bulk_create([worker])
            rows.filter(alive_until__lt=Now() - _KEPT_FOR).delete()


def sign_out(**which: object) -> None:
    with lone_statement():
        tables.Worker.objects.filter(alive_until__gt=Now(), **which).update(alive_until=Now() - 1)


def any_started_after(moment: float) -> bool:
    """Among the live ones."""
    return tables.Worker.objects.filter(alive_until__gt=Now(), started_at__gt=moment).exists()


def lately_seen() -> "list[tuple[Worker, bool]]":
    """Each with whether it is alive."""
    rows = tables.Worker.objects.annotate(now=Now()).order_by("started_at")
    return [(row, row.alive_until > row.now) for row in rows]
