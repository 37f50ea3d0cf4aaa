"""`reactor workers`."""

from argparse import Namespace
from dataclasses import asdict

from django_reactor.inspection import fleet, words
from django_reactor.management.cli.console import Console, Unsuccessful, printable


def list_workers(console: Console, options: Namespace) -> None:
    found = fleet.survey()
    if console.as_json:
        workers = [asdict(x) | {"started_at": x.started_at.isoformat()} for x in found.workers]
        console.json({"workers": workers, "queues": [asdict(queue) for queue in found.queues]})
    else:
        _print(console, found)
    if found.unserved:
        names = printable(", ".join(queue.name for queue in found.unserved))
        raise Unsuccessful(f"No worker serves {names}. Start one: manage.py reactor_worker QUEUE")


def _print(console: Console, found: fleet.Fleet) -> None:
    if found.workers:
        heads = ("HOST", "PID", "QUEUES", "LOAD", "THREADS", "STARTED", "")
        console.table([heads, *map(_worker_row, found.workers)])
    else:
        console.line("No worker is alive.")
    if found.queues:
        console.line()
        heads_of_queues = ("QUEUE", "WORKERS", "DUE", "LONGEST WAIT")
        console.table([heads_of_queues, *map(_queue_row, found.queues)])


def _worker_row(worker: fleet.LiveWorker) -> tuple[str, ...]:
    return (
        worker.host,
        str(worker.pid),
        ", ".join(worker.queues),
        f"{worker.load}/{worker.concurrency}",
        str(worker.threads),
        worker.started_at.isoformat(" ", "seconds"),
        "known only to RQ" if worker.rq_only else "",
    )


def _queue_row(queue: fleet.QueueState) -> tuple[str, ...]:
    due = f"{queue.backlog:,}{'+' * queue.backlog_is_larger}"
    return queue.name, str(queue.workers), due, words.duration(queue.oldest_wait)
