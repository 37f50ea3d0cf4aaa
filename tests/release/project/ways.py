"""Loads the release's rows, migrates them, and takes the runs one way. It judges nothing.

`python -m tests.release.project WAY FILE` writes what it saw to the file, as JSON.
"""

import io
import os
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.db.models import Q
from django.test import Client
from django.urls import reverse

from devtools.processes import Process
from django_reactor import ReactorError, Run
from django_reactor.models import ElementOutcome, Execution, Hold, Map
from django_reactor.testing import drain
from tests.release.project import reactors, rows, samples
from tests.release.project.models import Effect, Name, RushOrder
from tests.support.waiting import eventually

APPROVED = {"by": "the upgrade"}
_MOVING = Q(status__in=["queued", "running", "waiting", "rolling_back"]) | Q(token__isnull=False)


def read(folder):
    """Look at everything. Then prune all that may go, and let the rest go on."""
    rows.load(timers_ahead=True)
    check = _command("check")  # In a deploy it comes first.
    call_command("migrate", verbosity=0)
    stored = dict(Execution.objects.values_list("id", "status"))
    client = Client()
    client.force_login(User.objects.create_superuser("admin"))
    lists = [_page(client, "changelist"), _page(client, "reactors")]
    callers = Execution.objects.filter(in_caller=True, token__isnull=False)
    eventually(lambda: all(Run.get(row.id).status != "running" for row in callers.all()))
    runs = {
        name: {
            "stored": stored[run.id],
            "reading": _reading(run),
            "shown": _command("show", str(run.id), "--backtrace"),
            "pages": _pages(client, run),
        }
        for name, run in _runs().items()
    }
    kept = _run("values")
    differing = samples.differing(kept.inputs["values"]) + samples.differing(kept.results["a"])
    seen = {"runs": runs, "check": check, "lists": lists, "differing": differing}
    seen["index"] = _command("index")
    seen["found"] = [run == kept for run in Run.find(about=RushOrder.objects.get(note="kept"))]
    seen["prune"] = _command("prune", "--older-than", "1s")
    _settle()
    return seen | {"pruned": _outcomes()}


def onward(folder):
    """New runs meet the old ones' keys and limits, and a person helps every run to its end."""
    _upgrade()
    for name, reactor in {
        "new at the lock": reactors.Locked(),
        "new at the semaphore": reactors.Pooled(),
        "new in order": reactors.Ordered(),
        "new in the period": reactors.Monthly(number=2),
    }.items():
        Name.objects.create(text=name, run_id=reactor.start().id)
    repeats = {
        "text key": reactors.Three(number=7).run(key="order-7") == _run("completed"),
        "integer key": reactors.Three().start(key=17) == _run("failed"),
        "other inputs": _refusal(lambda: reactors.Three(number=8).run(key="order-7")),
        "second delivery": _refusal(lambda: Run.deliver("order-2", APPROVED)),
    }
    _settle()
    Run.deliver("order-1", APPROVED)
    for run in _runs().values():
        if run.status in ("aborted", "blocked"):
            run.recover()
        elif run.rollback_failures:
            run.undo()
        for path in run.interrupts:
            run.resume(path, APPROVED)
    _settle()
    return {"runs": _outcomes(), "repeats": repeats, "holds": _holds()}


def undo_here(folder):
    _upgrade()
    # Waiters first, or a holder's hook would wait here for a run that no worker carries.
    for name in Name.objects.order_by("-run_id"):
        run = Run.get(name.run_id)
        # A caller would sleep until a hook's next attempt.
        run.undo(background=run.status == "rolling_back")
    _settle()
    return {"runs": _outcomes(), "holds": _holds()}


def undo_on_a_worker(folder):
    _upgrade()
    for name in Name.objects.all():
        Run.get(name.run_id).undo(background=True)
    _settle()
    return {"runs": _outcomes(), "holds": _holds()}


def unattended(folder):
    """A real worker starts long after every timer has run out, and nobody else does anything."""
    _upgrade(timers_ahead=False)
    busy = Execution.objects.filter(_MOVING | Q(due_at__lt=time.time() + 3600))
    command = [sys.executable, "-m", "django", "reactor_worker", "--threads=2"]
    # This worker also watches its own leases, which a busy machine must not let lapse.
    variables = {**os.environ, "PROJECT_LEASE": "30"}
    with closing(Process(command, Path(folder, "worker.log"), env=variables)) as worker:
        try:
            eventually(lambda: not worker.running or not list(busy.values_list("reactor")), 120)
            assert worker.terminate() == 0
        finally:
            print(worker.output)
    return {"runs": _outcomes(), "holds": _holds()}


def renamed(folder):
    """The paused runs are finished, and then undone, by code that has renamed their steps."""
    from tests.release.project import renaming  # The release has no name=.

    renaming.deploy()
    _upgrade()
    check, finished = _command("check"), {}
    for name in ("paused", "paused in a child", "paused in an inline map"):
        run = _run(name)
        while run.interrupts:
            run.resume(run.interrupts[0], APPROVED)
        finished[name] = [run.status, *run.results]
        run.undo()
    return {"check": check, "finished": finished, "runs": _outcomes()}


WAYS = {
    way.__name__: way for way in (read, onward, undo_here, undo_on_a_worker, unattended, renamed)
}


def _upgrade(timers_ahead=True):
    rows.load(timers_ahead=timers_ahead)
    call_command("migrate", verbosity=0)


def _settle():
    eventually(lambda: drain() or not Execution.objects.filter(_MOVING).exists())


def _run(name):
    return Run.get(Name.objects.get(text=name).run_id)


def _runs():
    """By name. An async unit is called "its parent/its step"."""
    names = dict(Name.objects.values_list("run_id", "text"))
    return {
        names.get(row.id) or f"{names[row.parent_id]}/{row.parent_path}": Run.get(row.id)
        for row in Execution.objects.exclude(kind="lane").order_by("id")
        if row.id in names or row.parent_id
    }


def _outcomes():
    effects = defaultdict(list)
    for effect in Effect.objects.order_by("id").values():
        effects[effect.pop("run_id")].append(effect)
    return {
        name: {
            "id": str(run.id),
            "status": run.status,
            "failure": run.failure and run.failure.reason,
            "failed hooks": [f"{hook.action}:{hook.path}" for hook in run.rollback_failures],
            "effects": effects[run.id],
        }
        for name, run in _runs().items()
    }


def _holds():
    return list(Hold.objects.filter(state__in=["held", "waiting"]).values_list("key", flat=True))


def _reading(run):
    """What `Run` says, without the parts that are empty."""
    reading = {
        "status": run.status,
        "inputs": {name: _text(value) for name, value in run.inputs.items()},
        "results": {name: _text(value) for name, value in run.results.items()},
        "value": run.succeeded and _text(run.value),
        "reason": run.reason,
        "interrupts": run.interrupts,
        "trace": " ".join(f"{entry}#{entry.attempt}={entry.status}" for entry in run.trace),
        "failed hooks": [[x.action, x.path, x.index, x.reason] for x in run.rollback_failures],
    }
    if failure := run.failure:
        reading["failure"] = [failure.path, failure.exception_class, repr(failure.data)]
        reading["frames"] = [frame.function for frame in failure.backtrace]
    return {name: part for name, part in reading.items() if part}


def _text(value):
    """A plain value, or else its type. The steps that get the others say what is in them."""
    return str(value) if type(value) in (int, str, reactors.Approval) else type(value).__name__


def _pages(client, run):
    pages = [_page(client, "change", run.id), _page(client, "undo", run.id)]
    if run.failure:
        pages.append(_page(client, "backtrace", run.id))
    for map_ in Map.objects.filter(execution_id=run.id):
        element = ElementOutcome.objects.filter(map=map_).earliest("index")
        pages += _page(client, "map", map_.id), _page(client, "element", element.id)
    return pages


def _page(client, name, *arguments):
    address = reverse(f"admin:django_reactor_execution_{name}", args=arguments)
    response = client.get(address, follow=True)
    return {"name": name, "code": response.status_code, "text": response.content.decode()}


def _command(*arguments):
    output, code = io.StringIO(), 0
    try:
        call_command("reactor", *arguments, stdout=output, stderr=output)
    except CommandError as error:
        code = error.returncode
        output.write(str(error))
    return {"code": code, "text": output.getvalue()}


def _refusal(call):
    try:
        call()
    except ReactorError as error:
        return type(error).__name__
