"""Steps side by side, wherever people look at a run."""

import json
import threading
from io import StringIO

import pytest
from django.core.management import call_command

from django_reactor import Failure, Reactor, Run, compose, interrupt, step
from django_reactor.admin import drawing
from django_reactor.definition import registry
from django_reactor.inspection import compatibility, graph, mermaid, rollback, timeline
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.inspection.report import Report
from tests.admin.visiting import text_of, url
from tests.inspection.runs import hooks_called
from tests.observability.telemetry import recording_spans
from tests.support.waiting import eventually
from tests.testapp.reactors.admin_sagas import Faulty, Parcel, Traced


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    """A reactor that a test exposes must not stay exposed to the tests after it."""
    monkeypatch.setattr(registry, "_plans", {plan.name: plan for plan in registry.all_plans()})


def command(*arguments):
    call_command("reactor", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def layout(picture):
    return [
        (row.link, row.box.node.name if row.box else [layout(x) for x in row.columns])
        for row in picture.rows
    ]


def test_the_graph_has_a_column_for_each_chain_and_no_false_edge(admin_client):
    class Wired(Faulty):
        a = step(Traced)
        b = step(Traced, parallel=True, after="a")
        c = step(Traced, parallel=True)
        d = step(Traced, parallel=True, after="b")
        e = step(Traced, parallel=True, after="b")
        z = step(Traced, after="c")

    columns = [[("", "b"), ("needs", "d"), ("beside", "e")], [("", "c")]]
    drawn = graph.of_plan(Wired._plan)
    assert layout(drawing.picture(drawn)) == [("", "a"), ("needs", columns), ("needs", "z")]
    edges = {line.strip() for line in mermaid.flowchart(drawn).splitlines() if "->" in line}
    solid = {"n1 --> n2", "n2 --> n4", "n2 --> n5", "n3 --> n6"}
    assert edges == solid | {"n1 -.-> n3", "n4 -.-> n6", "n5 -.-> n6"}
    page = admin_client.get(url("change", Wired().run().id)).text
    assert page.count('<span class="reactor-quiet">needs') == 2


def test_every_step_in_flight_is_shown_previewed_and_traced(transactional_db):
    seen, both = {}, threading.Barrier(2, timeout=30)

    class Trip(Reactor):
        @step(parallel=True)
        def flight(self):
            both.wait()
            both.wait()

        @step(parallel=True)
        def hotel(self):
            both.wait()
            run = Run.get(self.context.run_id)
            seen["step"], seen["trace"] = Report(run.execution).step, [*map(str, run.trace)]
            seen["hooks"] = {(x.path, x.only_if) for x in rollback.preview(run.execution).items}
            seen["states"] = [x.state for x in graph.of_excerpt(Excerpt(run.execution)).nodes]
            seen["show"] = json.loads(command("show", str(run.id), "--json"))["step"]
            both.wait()

        @flight.undo
        def release(self): ...

        @hotel.compensate
        def check(self): ...

    with recording_spans() as spans:
        run = Trip().run()
    assert run.succeeded, run.failure
    assert seen == {
        **dict.fromkeys(("step", "show"), "flight, hotel"),
        "trace": ["run:flight", "run:hotel"],
        "hooks": {("flight", "completed"), ("hotel", "failed")},
        "states": ["running", "running"],
    }
    bars = drawing.spans(timeline.of_excerpt(Excerpt(run.execution)).events)
    (left, width), (right, _) = [(float(x.x[:-1]), float(x.width[:-1])) for x in bars]
    assert left <= right < left + width
    *steps, whole = spans()
    assert {(x.name, x.parent.span_id) for x in steps} == {
        (name, whole.context.span_id) for name in seen["trace"]
    }


def test_a_branch_is_running_until_its_body_ends_though_a_sibling_has_failed(transactional_db):
    begun, states = threading.Event(), []

    class Slow(Reactor):
        @step
        def work(self):
            begun.set()
            run = Run(self.context.run_id)
            eventually(lambda: run.refresh().status == "rolling_back")
            states.extend(x.state for x in graph.of_excerpt(Excerpt(run.execution)).nodes)

    class Trip(Reactor):
        slow = compose(Slow, parallel=True)
        quick = step(lambda self: begun.wait(30) and Failure("Sold out"), parallel=True)

    assert Trip().run().failed
    assert states == ["running", "failed"]


@pytest.mark.django_db
def test_the_preview_has_the_order_of_the_rollback_with_a_branch_cut_off():
    class Waiting(Parcel):
        approval = interrupt()

    class Trip(Faulty):
        first = compose(Waiting, parallel=True)
        second = compose(Parcel, parallel=True)
        third = step(Traced, parallel=True)

    run = Trip().run()
    promised = [f"{x.action}:{x.path}" for x in rollback.preview(run.execution).items]
    assert (promised[0], len(promised)) == ("undo:first.label", 5)
    assert hooks_called(run.undo()) == promised


@pytest.mark.django_db
@pytest.mark.parametrize("before", [True, False])
def test_a_deploy_may_make_steps_parallel_or_sequential(before):
    def deploy(parallel):
        class Trip(Faulty):
            approval = interrupt(parallel=parallel)
            hotel = step(Traced, parallel=parallel)

        return Trip

    run = deploy(before)().run()
    deploy(not before)
    assert list(compatibility.stranded_runs()) == []
    assert run.resume("approval").succeeded
    assert [str(x) for x in run.trace].count("run:hotel") == 1


def test_http_and_the_admin_offer_every_interrupt_that_is_pending(admin_client):
    class Signing(Reactor):
        buyer, seller = interrupt(parallel=True), interrupt(parallel=True)

        class Meta:
            api = True

    run = Signing().run()
    served = admin_client.get(f"/api/runs/{run.id}/").json()
    assert (served["status"], sorted(served["interrupts"])) == ("paused", ["buyer", "seller"])
    page = text_of(admin_client.get(url("change", run.id)))
    assert "Side by side buyer interrupt paused seller interrupt paused" in page
