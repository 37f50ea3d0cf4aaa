"""Whether time and memory stay flat as maps and tables grow."""

import resource
import statistics
import subprocess
import sys
from collections.abc import Callable
from datetime import timedelta

import django
from django.core.management import call_command

from benchmarks.gauges import peak_megabytes, working_child
from benchmarks.workloads import check, timed, workers

django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.db import connection  # noqa: E402
from django.test import Client  # noqa: E402
from django.urls import reverse  # noqa: E402
from django.utils import timezone  # noqa: E402

from benchmarks.app.reactors.features import Approval, DoomedMap, OverItems  # noqa: E402
from benchmarks.app.reactors.side_by_side import Five, InlineMap  # noqa: E402
from django_reactor.models import Execution, StepRecord  # noqa: E402
from django_reactor.storage.queueing import claims  # noqa: E402
from django_reactor.storage.rescue.rescue import Rescuer  # noqa: E402
from django_reactor.storage.runs import retention  # noqa: E402

MILLION = 1_000_000
DAY = timedelta(days=1)


def doomed_map(size: int) -> None:
    """In a process of its own, so that the peak of memory is this map's."""
    DoomedMap(size=10).run()
    seconds = timed(lambda: check(DoomedMap(size=size).run().failure.index, size - 1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  {size:9,} elements: {seconds / size * 1000:.3f} ms an element, peak {peak:.0f} MB")


def inline_maps() -> None:
    print("\nan inline map that fails at its last element and rolls back", flush=True)
    for size in (10_000, 100_000):
        subprocess.run([sys.executable, "-m", "benchmarks.scale", "doomed", str(size)], check=True)


def fan_outs() -> None:
    print("\nfan-out over a QuerySet, 2 workers")
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO app_item (count) SELECT 0 FROM generate_series(1, %s)", [MILLION]
        )
    for size in (10_000, MILLION):
        with workers(["-m", "benchmarks.app.worker"], 2, "ready") as processes:
            OverItems(size=500).start().wait()
            seconds = timed(
                lambda size=size: check(len(OverItems(size=size).start().wait().value), size)
            )
            peak = max(peak_megabytes(working_child(process.pid)) for process in processes)
        print(
            f"  {size:9,} elements: {size / seconds:,.0f} a second, peak {peak:.0f} MB", flush=True
        )


def clone_finished_runs(count: int) -> None:
    """Copy one real run, with its records, back through the last months."""
    original = Five(n=1).run().id
    Execution.objects.filter(id=original).update(finished_at=timezone.now() - 2 * DAY)
    new_id = (
        "(lpad(to_hex(1790000000000 + n::bigint * 1000), 12, '0') || '70008000000000000000')::uuid"
    )
    with connection.cursor() as cursor:
        for model, link in ((Execution, "id"), (StepRecord, "execution_id")):
            names = [f.column for f in model._meta.concrete_fields if f.column not in ("id", link)]
            columns, table = ", ".join(f'"{name}"' for name in names), model._meta.db_table
            cursor.execute(
                f"INSERT INTO {table} ({link}, {columns}) SELECT {new_id}, {columns} "
                f"FROM generate_series(1, {count}) AS n, {table} "
                f"WHERE {link} = '{original}' ORDER BY n"
            )
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")


def growth() -> None:
    client = Client()
    client.force_login(User.objects.create_superuser("operator"))
    run, large = Five(n=1).run(), InlineMap(size=100_000).run()

    def page(name: str, *arguments: object, query: str = "") -> Callable[[], None]:
        address = reverse(f"admin:django_reactor_execution_{name}", args=arguments) + query
        return lambda: check(client.get(address).status_code, 200)

    def prune() -> None:
        check(retention.prune(DAY.total_seconds(), batches=1) > 0, True)

    work = {
        "run five steps": lambda: Five(n=1).run(),
        "start(), then halt()": lambda: Five(n=1).start(delay=60).halt(),
        "pause and resume": lambda: Approval().run().resume("approval"),
        "a worker's look for due and lost work": lambda: (
            Rescuer().sweep(),
            claims.due("default", 32),
        ),
        "admin: the list": page("changelist"),
        "admin: the list, by status": page("changelist", query="?status=aborted"),
        "admin: search": page("changelist", query="?q=order-17"),
        "admin: a run": page("change", run.id),
        "admin: a run with a map of 100,000": page("change", large.id),
        "HTTP: the list": lambda: check(client.get("/api/runs/").status_code, 200),
        "prune one batch": prune,
    }
    figures: dict[str, list[float]] = {title: [] for title in work}
    for count in (5000, MILLION):
        Execution.objects.filter(id__lt="01a10000-0000-7000-8000-000000000000").delete()
        clone_finished_runs(count)
        for title, once in work.items():
            figures[title].append(statistics.median(timed(once) for _ in range(15)) * 1000)
    print(f"\n{'with this many finished runs (ms)':44}{'5,000':>10}{'1,000,000':>12}")
    for title, (few, many) in figures.items():
        print(f"  {title:42}{few:10.1f}{many:12.1f}")


if sys.argv[1] == "doomed":
    doomed_map(int(sys.argv[2]))
else:
    call_command("migrate", run_syncdb=True, verbosity=0)
    for part in (inline_maps, growth, fan_outs):
        if sys.argv[1] in part.__name__:
            part()
