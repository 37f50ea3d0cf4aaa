"""What the tests have the project do. Each function runs in a process of its own, and asserts."""

import time
from contextlib import suppress
from io import StringIO

from django.conf import settings
from django.core.management import call_command
from django.db import transaction
from django.test import Client
from django.urls import reverse
from pydantic import SecretStr

from django_reactor import InsideTransaction, Run
from django_reactor.models import ElementOutcome, Execution, Map
from django_reactor.statuses import AT_REST
from tests.environments.project.models import Basket, Effect, Line, Member
from tests.environments.project.reactors import CARD, Purchase, Reservation

VALUE = ["ann", True, True, 3, 3]
EFFECTS = ["charged", "closed", *["packed"] * 6, "reserved"]


def migrate():
    for alias in settings.DATABASES:
        call_command("migrate", database=alias, run_syncdb=True, verbosity=0, skip_checks=False)
    Member.objects.create_superuser("ann")


def new_basket():
    basket = Basket.objects.create(owner=Member.objects.get())
    Line.objects.bulk_create(Line(basket=basket) for _ in range(3))
    return basket


def purchase(**inputs):
    basket = new_basket()
    return Purchase(basket=basket, buyer=basket.owner, card=SecretStr(CARD), **inputs)


def expect(run, status):
    effects = sorted(run.refresh().inputs["basket"].effects.values_list("name", flat=True))
    seen = (run.status, run.value if run.succeeded else None, effects, list(run.rollback_failures))
    wanted = (status, VALUE, EFFECTS, []) if status == "completed" else (status, None, [], [])
    assert seen == wanted, f"{seen} is not {wanted}: {run.failure} {run.waiting_for}"


def work():
    """Run a worker in this process until every run is at rest."""
    deadline = time.monotonic() + 60
    while (busy := Execution.objects.exclude(status__in=AT_REST)).exists():
        assert time.monotonic() < deadline, list(busy.values_list("status", "waiting_for"))
        call_command("reactor_worker", burst=True, threads=4, verbosity=0)


def tour():
    """A purchase in the caller, one on a worker that fails and one over HTTP; then the tools."""
    browser = Client()
    browser.force_login(Member.objects.get())
    saga = purchase()
    inline, declined = saga.run(key="first"), purchase(decline=True).start(delay=0.01)
    assert saga.run(key="first").id == inline.id
    inputs = {"basket": new_basket().pk, "card": CARD}
    remote = Run.get(_post(browser, "/api/reactors/project.Purchase/runs/", inputs).json()["id"])
    work()

    _visit_pages(browser, inline)
    Run.deliver(f"basket {saga.basket.pk}", True)
    declined.resume("approval", True, background=True)
    _post(browser, f"/api/runs/{remote.id}/resume/", {"step": "approval", "payload": True})
    work()
    for run, status in ((inline, "completed"), (declined, "failed"), (remote, "completed")):
        expect(run, status)
        _visit_pages(browser, run)
    assert remote.execution.started_by == str(Member.objects.get().pk)

    action = {"action": "undo", "_selected_action": [inline.id]}
    action |= _yes(browser.post(_admin("changelist"), action))
    assert browser.post(_admin("changelist"), action).status_code == 302
    _post(browser, f"/api/runs/{remote.id}/undo/", {})
    paused, in_bulk = purchase().run(), _admin("undo_all") + "?status=paused"
    following = browser.post(in_bulk, _yes(browser.get(in_bulk))).url
    work()
    expect(inline, "undone")
    expect(remote, "undone")
    expect(paused, "undone")
    assert "1 undone" in browser.get(following).text
    assert "Undo in bulk requested." in browser.get(_admin("history", paused.id)).text

    assert "project.Purchase" in _command("list", "--search", "first")
    assert "crates" in _command("show", str(declined.id))
    _command("check")
    _command("prune", "--older-than", "1h")
    assert Execution.objects.filter(kind="run").count() == 5
    for _ in ("runs", "their async units"):
        _command("prune", "--older-than", "0s")
    assert not Execution.objects.exists()


def crowd():
    """Purchases at once, for workers that the test has started."""
    runs = [purchase(decline=n % 3 == 0).start() for n in range(9)]
    for run in runs:
        assert run.wait(120).status == "paused", (run.status, run.failure)
        run.resume("approval", True, background=True)
    for run in runs:
        expect(run.wait(120), "failed" if run.inputs["decline"] else "completed")


def transactions():
    """`start()` follows the default database's transaction, and `run()` refuses it."""
    with suppress(ZeroDivisionError), transaction.atomic():
        Reservation(basket=new_basket()).start()
        raise ZeroDivisionError
    assert not Execution.objects.exists()

    with transaction.atomic():
        saga = Reservation(basket=new_basket())
        run = saga.start()
        with suppress(InsideTransaction):
            saga.run()
            raise AssertionError("run() was allowed inside a transaction.")
    work()
    assert run.refresh().succeeded
    assert [effect.name for effect in Effect.objects.all()] == ["reserved"]


def pause():
    assert purchase().run().status == "paused"
    assert CARD not in str(list(Execution.objects.values()))


def resume():
    run = _only_run().resume("approval", True, background=True)
    work()
    expect(run, "completed")


def undo_aborted():
    run = _only_run().wait(120)
    assert run.status == "aborted", run.status
    assert Effect.objects.get().name == "reserved"
    expect(run.undo(), "undone")


def _only_run():
    return Run.get(Execution.objects.get(kind="run").id)


def _visit_pages(browser, run):
    pages = [
        _admin("changelist"),
        _admin("changelist") + f"?status={run.status}&q=first",
        _admin("changelist") + f"?q={str(run.id)[:8]}",
        _admin("reactors"),
        _admin("change", run.id),
        _admin("map", Map.objects.filter(execution=run.id).first().id),
        _admin("element", ElementOutcome.objects.filter(execution=run.id).first().id),
        "/api/reactors/",
        "/api/runs/",
        *(f"/api/runs/{run.id}/{part}" for part in ("", "steps/", "elements/")),
    ]
    for page in pages:
        response = browser.get(page, follow=True)
        assert response.status_code == 200, (page, response.status_code)
        assert CARD not in response.text, page


def _yes(question):
    return {"post": "yes", "shown": question.text.split('name="shown" value="')[1].split('"')[0]}


def _admin(page, *arguments):
    return reverse(f"admin:django_reactor_execution_{page}", args=arguments)


def _post(browser, url, body):
    response = browser.post(url, body, content_type="application/json")
    assert response.status_code == 202, response.text
    return response


def _command(*arguments):
    call_command("reactor", *arguments, stdout=(output := StringIO()))
    return output.getvalue()
