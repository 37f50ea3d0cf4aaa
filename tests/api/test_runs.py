from base64 import b64encode

import pytest

from django_reactor import Reactor, Run, step
from django_reactor.testing import drain
from tests.testapp.models import Effect, Ticket
from tests.testapp.reactors.api_sagas import ApiEcho, ApiReview, ApiShipment, ApiSquares


def walk(client, url):
    rows = []
    while url:
        page = client.get(url).json()
        rows, url = rows + page["results"], page["next"]
    return rows


def test_values_are_plain_json_and_a_model_is_its_reference(operator):
    ticket = Ticket.objects.create(name="not served")
    run = ApiShipment(items=[], ticket=ticket, value="1.10", due="2030-01-02").run()
    assert operator.read(run.id)["value"] == {
        "items": [],
        "ticket": {"model": "testapp.Ticket", "pk": str(ticket.pk)},
        "speed": "slow",
        "position": [0, 0],
        "value": "1.10",
        "ceiling": "Infinity",
        "due": "2030-01-02",
        "notes": {},
    }


def test_a_maps_value_is_its_count_and_first_values(operator):
    run = ApiSquares(numbers=[-1, *range(120)]).run()
    value = operator.read(run.id)["value"]
    assert (value["count"], value["values"]) == (120, [n * n for n in range(100)])
    rest = walk(operator, f"/api/runs/{run.id}/elements/?map={value['map']}&status=succeeded")
    assert [element["value"] for element in rest] == [n * n for n in range(120)]


def test_a_maps_value_is_bounded_in_size_too(operator):
    run = ApiSquares(numbers=[10**1500] * 60).run()
    value = operator.read(run.id)["value"]
    assert 0 < len(value["values"]) < value["count"] == 60


def test_runs_come_in_pages_newest_first(operator, django_assert_max_num_queries):
    ids = [str(ApiEcho().run().id) for _ in range(12)]
    assert [run["id"] for run in walk(operator, "/api/runs/?page_size=5")] == ids[::-1]
    with django_assert_max_num_queries(5):
        operator.get("/api/runs/")


def test_runs_are_filtered(operator):
    done, paused, queued = ApiEcho().run(), ApiReview().run(), ApiEcho().start()

    def found(**query):
        return [Run.get(run["id"]) for run in operator.get("/api/runs/", query).json()["results"]]

    assert found(reactor="testapp.ApiEcho") == [queued, done]
    assert found(status=["paused", "completed"]) == [paused, done]
    assert found(created_after=paused.execution.created_at.isoformat()) == [queued, paused]
    assert found(created_before=paused.execution.created_at.isoformat()) == [done]
    assert found(kind="unit") == found(parent_id=done.id) == []


@pytest.mark.parametrize(
    "query",
    [
        {"status": "done"},
        {"reactor": "a\0"},
        {"parent_id": "x"},
        {"created_after": "0001-01-01T00:00:00"},
        {"kind": "lane"},
    ],
)
def test_a_bad_filter_is_a_field_error(operator, query):
    answer = operator.get("/api/runs/", query)
    assert (answer.status_code, answer.json().keys()) == (400, query.keys())


@pytest.mark.parametrize("position", ["x", "", "%00", "9" * 50])
def test_a_forged_cursor_is_not_found(operator, position):
    cursor = b64encode(f"p={position}".encode()).decode()
    for url in ("/api/runs/", f"/api/runs/{ApiEcho().run().id}/steps/"):
        assert operator.get(url, {"cursor": cursor}).status_code == 404


def test_a_malformed_id_is_not_found(operator):
    answer = operator.get("/api/runs/42/")
    assert (answer.status_code, answer.json()) == (404, {"detail": "A run's id is a UUID."})


def test_steps_are_listed_in_order_and_filtered(operator):
    run = ApiReview().run().undo()
    steps = walk(operator, f"/api/runs/{run.id}/steps/?page_size=1&path=draft")
    assert [(s["action"], s["status"]) for s in steps] == [
        ("run", "completed"),
        ("undo", "completed"),
    ]
    assert len(operator.read(run.id, "steps", action="undo")["results"]) == 1


def test_a_failed_element_is_listed_without_its_exception(operator):
    run = ApiSquares(numbers=[2, -1]).run()
    [element] = operator.read(run.id, "elements", status="failed", path="squares")["results"]
    assert (element["index"], element["item"], element["value"]) == (1, -1, None)
    assert element["failure"]["path"] == "squares[1].square"
    assert element["failure"]["reason"] == "An unexpected error occurred."


def test_a_resume_is_carried_on_by_a_worker(operator):
    run = ApiReview().run()
    assert operator.read(run.id)["interrupts"] == ["verdict"]
    answer = operator.act(run.id, "resume", step="verdict", payload={"ok": True})
    assert (answer.status_code, answer.json()["status"]) == (202, "queued")
    drain()
    assert run.refresh().value == {"ok": True}


def test_a_form_gives_its_payload_as_json_text(operator):
    run = ApiReview().run()
    url = f"/api/runs/{run.id}/resume/"
    deep = operator.post(url, {"step": "verdict", "payload": "[" * 9999}, format="multipart")
    assert (deep.status_code, list(deep.json())) == (400, ["payload"])
    operator.post(url, {"step": "verdict", "payload": "[1]"}, format="multipart")
    drain()
    assert run.refresh().value == [1]


def test_a_bad_payload_leaves_the_interrupt_pending(caller, approver, account):
    answer = caller("starter").start("ApiPayout", {"account": account.pk, "amount": 1})
    run = Run.get(answer.json()["id"])
    drain()
    missing = approver.act(run.id, "resume", step="approval")
    assert missing.status_code == 400
    assert missing.json() == {"payload": {"approved": ["Field required."]}}
    [message] = approver.act(run.id, "resume", step="approval", payload=1).json()["payload"]
    assert message.startswith("Input should be a valid dictionary")
    assert run.refresh().interrupts == ["approval"]


def test_an_undo_is_left_to_a_worker(operator):
    run = ApiReview().run()
    assert operator.act(run.id, "undo").json()["status"] == "rolling_back"
    assert Effect.objects.names() == ["draft"]
    drain()
    assert Effect.objects.names() == ["draft", "discard"]


def test_a_halt_keeps_the_work_and_its_reason(operator):
    run = ApiReview().run()
    assert operator.act(run.id, "halt", reason="Not now.").json()["status"] == "halted"
    assert operator.read(run.id)["reason"] == "Not now."
    assert Effect.objects.names() == ["draft"]


def test_an_action_in_the_wrong_state_is_a_conflict(operator):
    done, undone, paused = ApiEcho().run(), ApiReview().run().undo(), ApiReview().run()
    answers = [
        operator.act(done.id, "halt"),
        operator.act(done.id, "resume", step="echo"),
        operator.act(undone.id, "resume", step="verdict"),
        operator.act(paused.id, "resume", step="verdikt"),
    ]
    assert [answer.status_code for answer in answers] == [409] * 4
    assert answers[-1].json()["detail"].endswith("Did you mean 'verdict'?")


def test_a_blocked_run_says_where_but_not_what_was_raised(operator):
    class Shipped(Reactor):
        @step(pivot=True)
        def ship(self):
            pass

        @step
        def notify(self):
            raise OSError("internal detail")

        class Meta:
            api = True

    run = operator.read(Shipped().run().id)
    assert (run["status"], run["failure"]["step"]) == ("blocked", "notify")
    assert "internal detail" not in str(run)
