"""A confirmation does only what it showed, once, and says beforehand what that is."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test import Client
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from django_reactor import Reactor, Run, interrupt, sleep, step
from django_reactor.admin import actions, confirmation
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.admin.visiting import confirm, form_of, say_yes, select, text_of, url
from tests.inspection.runs import aborted, hooks_called, mend, with_failed_hook
from tests.testapp.reactors.admin_sagas import (
    Clearance,
    Consignment,
    Courier,
    Dispatcher,
    Faulty,
    Gate,
    Settlement,
    Traced,
)


class Nap(Faulty):
    first = sleep(3600)
    book = step(Traced)
    second = sleep(3600)


def test_a_run_that_has_moved_on_is_asked_about_again(admin_client):
    run = aborted()
    question = admin_client.get(url("undo", run.id))
    assert "undo bill" not in text_of(question)
    mend()
    run.recover()
    again = say_yes(admin_client, question, reason="Outage")
    assert "has changed since you were asked" in text_of(again)
    assert ("undo bill" in text_of(again), 'value="Outage"' in again.text) == (True, True)
    assert (run.refresh().status, hooks_called(run)) == ("completed", [])
    assert not LogEntry.objects.exists()
    assert "Undone." in text_of(say_yes(admin_client, again))


def test_of_a_selection_only_those_that_changed_are_asked_about_again(admin_client):
    moved, still = aborted(), aborted()
    question = select(admin_client, "undo", moved, still)
    mend()
    moved.recover()
    again = say_yes(admin_client, question)
    assert (moved.refresh().status, still.refresh().status) == ("completed", "undone")
    assert form_of(again)["_selected_action"] == [str(moved.id)]


def test_a_yes_that_was_shown_nothing_is_only_a_question(admin_client):
    run = aborted()
    assert "Undo this run?" in text_of(admin_client.post(url("undo", run.id), {"post": "yes"}))
    damaged = {"post": "yes", "shown": "yesterday 1:2"}
    assert admin_client.post(url("undo", run.id), damaged).status_code == 400
    assert run.refresh().status == "aborted"


@pytest.mark.parametrize(
    ("verb", "make", "meanwhile"),
    [
        ("undo", aborted, lambda run: (mend(), run.recover())),
        ("halt", aborted, lambda run: run.recover(background=True)),
        ("recover", lambda: Settlement(faults={"run:post": "fail"}).run(), Run.recover),
        ("dismiss", with_failed_hook, Run.undo),
        ("delete", lambda: Courier().run(), Run.undo),
        ("wake", lambda: Nap().run(), lambda run: (run.wake(), drain(until=1))),
    ],
)
def test_it_is_decided_under_the_lock(admin_client, monkeypatch, verb, make, meanwhile):
    run, action, rows = make(), actions.ACTIONS[verb], []
    perform = action.perform

    def overtaken(*arguments, **options):
        meanwhile(Run.get(run.id))
        rows.extend(Execution.objects.values())
        perform(*arguments, **options)

    monkeypatch.setattr(action, "perform", overtaken)
    assert "has changed" in text_of(confirm(admin_client, url(verb, run.id), reason="Settled"))
    assert list(Execution.objects.values()) == rows


def test_a_run_under_way_is_undone_with_the_hooks_that_it_might_come_to(admin_client):
    run = Nap().run()
    question = admin_client.get(url("undo", run.id))
    assert "these may run too: undo book Traced.undo()" in text_of(question)
    run.wake()
    drain(until=1)
    assert "Undone." in text_of(say_yes(admin_client, question))
    assert hooks_called(run) == ["undo:book"]


def test_a_request_that_is_pending_shows_and_keeps_its_reason(admin_client):
    seen = {}

    class Slow(Reactor):
        @step
        def work(self):
            run = Run(self.context.run_id)
            seen["undo"] = text_of(admin_client.get(url("undo", run.id)))
            seen["page"] = text_of(confirm(admin_client, url("halt", run.id), reason="Fraud"))
            run.halt("Second thoughts").halt()
            seen["list"] = text_of(admin_client.get(url("changelist")))

        @work.undo
        def revert(self): ...

        more = step(lambda self: None)

    run = Slow().run()
    assert (run.status, run.reason) == ("halted", "Fraud")
    assert "revert() if the step in hand completes" in seen["undo"]
    assert "No hook" not in seen["undo"]
    assert "It has been asked to halt" in seen["page"]
    assert "Reason: Fraud" in seen["page"]
    assert "Halt…" not in seen["page"]
    assert "running halt requested" in seen["list"]


def test_a_second_click_repeats_the_outcome_and_not_the_action(admin_client):
    run = Courier(faults={"undo:book": "fail"}).run()
    question = admin_client.get(url("undo", run.id))
    for _ in range(2):
        assert "The rollback is incomplete: a hook" in text_of(say_yes(admin_client, question))
    assert (hooks_called(run), LogEntry.objects.count()) == (["undo:book"], 1)


@pytest.mark.parametrize(("verb", "said"), [("halt", "Halted."), ("delete", "Deleted.")])
def test_a_second_click_is_not_refused(admin_client, verb, said):
    run = aborted() if verb == "halt" else Courier().run()
    question = admin_client.get(url(verb, run.id))
    assert [said in text_of(say_yes(admin_client, question)) for _ in range(2)] == [True, True]


def test_a_click_that_comes_while_the_first_is_at_work_waits_for_it(
    transactional_db, admin_client, admin_user, monkeypatch
):
    calls, waiting = [], threading.Event()
    wait = confirmation.outcomes.once_let_go
    monkeypatch.setattr(confirmation.outcomes, "once_let_go", lambda *x: waiting.set() or wait(*x))

    def click_again():
        try:
            return text_of(say_yes(other, question))
        finally:
            connection.close()

    class Refused(Reactor):
        charge = step(lambda self: None)

        @charge.undo
        def refund(self):
            calls.append(pool.submit(click_again))
            assert waiting.wait(30)
            raise OSError("The gateway is down.")

    other = Client()
    other.force_login(admin_user)
    question = admin_client.get(url("undo", Refused().run().id))
    with ThreadPoolExecutor(1) as pool:
        say_yes(admin_client, question)
        [second] = calls
        assert "The rollback is incomplete: a hook failed." in second.result()


def test_a_hook_that_exits_spoils_only_its_own_run(admin_client):
    good, bad = Courier().run(), Courier(faults={"undo:book": "exit"}).run()
    text = text_of(select(admin_client, "undo", good, bad, post="yes"))
    assert "It was cut off by SystemExit. Now aborted." in text
    assert good.refresh().status == "undone"


def test_recover_says_that_it_will_finish_a_rollback(admin_client):
    faults = {"run:bill": "fail", "undo:send[1].wrap": "fail", "undo:pack.label": "exit"}
    run = aborted(Consignment(faults=faults))
    question = admin_client.get(url("recover", run.id))
    assert "this finishes the rollback" in text_of(question)
    promised = question.context["accepted"][0]["forecast"].hooks.items
    before = len(hooks_called(run))
    mend()
    say_yes(admin_client, question)
    assert hooks_called(run)[before:] == [f"{hook.action}:{hook.path}" for hook in promised]


def test_recover_says_that_it_will_finish_the_undo_of_a_part(admin_client):
    run = Consignment(faults={"undo:pack.wrap": "exit"}).run()
    confirm(admin_client, url("undo", run.id) + "?only=pack")
    text = text_of(admin_client.get(url("recover", run.id)))
    assert "It was undoing pack, so this finishes that. undo pack.wrap" in text


def test_undo_says_what_stays_and_marks_a_pivot(admin_client):
    text = text_of(admin_client.get(url("undo", Dispatcher().run().id)))
    assert "async units stays, and one that is unfinished goes on: notify, ship" in text
    assert "goes back past capture" in text_of(admin_client.get(url("undo", Settlement().run().id)))
    run = Clearance().run().resume("approval", {"approved": True})
    assert "they have no undo: decide" in text_of(admin_client.get(url("undo", run.id)))


def test_history_has_the_reason_and_what_a_worker_made_of_it(admin_client, monkeypatch):
    monkeypatch.setattr(actions, "MAX_WORK_IN_REQUEST", 0)
    run = Courier(faults={"undo:book": "fail"}).run()
    confirm(admin_client, url("undo", run.id), reason="Fraud")
    drain()
    mend()
    confirm(admin_client, url("undo", run.id))
    drain()
    text, handed = text_of(admin_client.get(url("history", run.id))), "was handed to a worker."
    assert f"Reason: “Fraud”. The rollback {handed} Since then: The rollback is incomplete" in text
    assert f"{handed} Since then: Now undone." in text


def test_a_run_with_a_queued_unit_is_kept_for_that_reason(admin_client):
    text = text_of(admin_client.get(url("delete", Dispatcher().run().id)))
    assert "One of its async units has work outstanding." in text


def test_wake_ends_the_sleep_that_was_shown_and_no_other(client, staff):
    client.force_login(staff("view", "resume"))
    run = Nap().run()
    assert "Wake…" in text_of(client.get(url("change", run.id)))
    question = client.get(url("wake", run.id))
    for _ in range(2):
        assert "Woken." in text_of(say_yes(client, question))
        drain(until=1)
    assert (run.refresh().status, len(run.results)) == ("waiting", 2)
    assert "Wake…" not in text_of(client.get(url("change", Gate().run().id)))


def test_dismiss_lists_the_hooks_that_it_settles(admin_client):
    question = admin_client.get(url("dismiss", with_failed_hook().id))
    assert "undo pack.label: The carrier refused." in text_of(question)
    assert "Dismissed." in text_of(say_yes(admin_client, question, reason="Wired"))


class TestResume:
    @pytest.fixture
    def resume(self, admin_client):
        def post(run, payload):
            data = {"step": "opened", "payload": payload}
            return text_of(admin_client.post(url("resume", run.id), data, follow=True))

        return post

    @pytest.mark.parametrize(("text", "value"), [('"hello"', "hello"), ("[]", []), ('""', "")])
    def test_any_json_is_taken_as_it_is(self, resume, text, value):
        class Open(Reactor):
            opened = interrupt()

        resume(run := Open().run(), text)
        assert run.refresh().value == value

    @pytest.mark.parametrize("text", ["9" * 5000, "[" * 5000, "NaN", '"\\ud800"'], ids=len)
    def test_json_beyond_reason_stays_in_the_form(self, resume, text):
        assert "Enter a valid JSON" in resume(Gate().run(), text)

    def test_a_second_click_is_told_the_outcome_but_another_payload_is_refused(self, resume):
        run = Gate().run()
        for _ in range(2):
            assert "Payload accepted. Now completed." in resume(run, "true")
        assert "has been resumed already" in resume(run, "false")

    def test_fields_are_prefilled_by_their_aliases(self, admin_client, resume):
        class Payment(BaseModel):
            payment_id: str = Field(alias="paymentId")
            total: int = Field(validation_alias=AliasChoices("sum", "amount"))
            city: str = Field(validation_alias=AliasPath("address", "town"))

        class Paid(Reactor):
            opened = interrupt(Payment)

        run = Paid().run()
        blank = admin_client.get(url("change", run.id)).context["pending"][0]["form"].text
        assert "Now completed." in resume(run, blank.replace("null", '"7"'))
