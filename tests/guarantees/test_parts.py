"""A process may end at any commit of the undo of a part, and only that part is undone."""

import threading
from contextlib import suppress
from itertools import count

import pytest

from django_reactor.engine.execute import execute_on_worker
from django_reactor.models import Execution
from django_reactor.storage.queueing import claims
from django_reactor.storage.rescue import rescue
from django_reactor.testing import drain
from tests.engine.scenarios.modes import paths
from tests.guarantees.simulator.wire import Fault, Killed, Wire
from tests.testapp.reactors import scenarios as s


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("on_worker", [False, True])
def test_a_kill_at_every_commit(transactional_db, settings, monkeypatch, on_worker, moment):
    settings.DJANGO_REACTOR = {"LEASE": 3600}
    monkeypatch.setattr(rescue, "beat_interval", lambda: 0)
    for number in count():
        run, wire = s.PairMaps["inline"](items=[0, 1]).run(), Wire(Fault("kill", moment, number))
        with wire.installed(), suppress(Killed), wire.process():
            run.undo(only="b[1]", background=on_worker)
            if on_worker:
                execute_on_worker(claims.claim(run.id), threading.Event())
        Execution.objects.exclude(token=None).update(lease_until=1)
        drain()
        if run.refresh().status == "aborted":
            run.recover()
        was_asked = run.execution.round == 1
        assert (run.value, run.rollback_failures, run.waiting_for) == ("c", [], None)
        assert list(dict.fromkeys(paths(run, "undo"))) == ["b[1].q", "b[1].p"] * was_asked
        before = len(paths(run, "undo"))
        rest = ["c", *["b[1].q", "b[1].p"] * (not was_asked), "b[0].q", "b[0].p", "a"]
        assert paths(run.undo(), "undo")[before:] == rest
        if not wire.struck:
            break
    assert number > 3
