from uuid import uuid4

import pytest
from django.contrib.admin.models import DELETION, LogEntry
from django.test import Client

from django_reactor import Reactor, Run, interrupt, step
from django_reactor.admin import ExecutionAdmin, actions, confirmation
from django_reactor.models import ElementOutcome, Execution, Map
from django_reactor.testing import drain
from tests.admin.visiting import select, text_of, url, yes
from tests.inspection.runs import aborted, hooks_called, mend, with_failed_hook
from tests.testapp.reactors.admin_sagas import Clearance, Consignment, Courier, Gate, Settlement


def test_undo_asks_first_and_lists_the_hooks_in_order(admin_client):
    run = aborted(Consignment(faults={"run:pack.label": "exit"}))
    text = text_of(select(admin_client, "undo", run))
    assert (
        "compensate pack.label calls Traced.compensate() undo pack.wrap calls Traced.undo() "
        "undo reserve calls Traced.undo()"
    ) in text
    assert admin_client.get(url("undo", run.id), yes(run)).status_code == 200
    assert run.refresh().status == "aborted"
    assert hooks_called(run) == []


def test_undo_says_what_became_of_each_run_and_logs_who_did_it(admin_client, admin_user):
    good, bad = aborted(), with_failed_hook()
    done = Courier(faults={"run:book": "fail"}).run()
    text = text_of(select(admin_client, "undo", good, bad, done, post="yes"))
    assert good.refresh().status == "undone"
    assert f"Undone. (testapp.Consignment {str(good.id)[:18]})" in text
    assert f"a hook failed. (testapp.Consignment {str(bad.id)[:18]})" in text
    assert "Left alone. It is rolled back already. (testapp.Courier" in text
    entry = LogEntry.objects.get(object_id=str(good.id))
    assert (entry.user, entry.change_message) == (admin_user, "Undo requested. Undone.")
    assert "Undo requested. Undone." in text_of(admin_client.get(url("history", good.id)))


def test_an_undo_that_is_cut_off_is_still_in_the_log(admin_client):
    class Interrupted(Reactor):
        work = step(lambda self: None)

        @work.undo
        def revert(self):
            raise KeyboardInterrupt

    run = Interrupted().run()
    with pytest.raises(KeyboardInterrupt):
        select(admin_client, "undo", run, post="yes")
    assert LogEntry.objects.get().change_message == "Undo requested. …"
    assert "Since then: Now aborted." in text_of(admin_client.get(url("history", run.id)))


@pytest.mark.parametrize(
    ("module", "limit"), [(actions, "MAX_WORK_IN_REQUEST"), (confirmation, "SECONDS_IN_REQUEST")]
)
def test_a_large_rollback_goes_to_a_worker(admin_client, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, -1)
    run = Consignment().run()
    assert "handed to a worker" in text_of(select(admin_client, "undo", run, post="yes"))
    assert hooks_called(run) == []
    drain()
    assert run.refresh().status == "undone"


def test_a_live_run_is_asked_to_roll_itself_back(admin_client):
    seen = []

    class Cancelled(Reactor):
        @step
        def work(self):
            run = Run(self.context.run_id)
            seen.append(text_of(admin_client.get(url("change", run.id))))
            seen.append(text_of(select(admin_client, "undo", run, post="yes")))

        @work.undo
        def revert(self):
            seen.append("reverted")

    assert Cancelled().run().status == "undone"
    assert "work running" in seen[0]
    assert "Asked to stop at its next step" in seen[1]
    assert seen[2:] == ["reverted"]


def test_recover_and_halt_apply_only_where_they_can(admin_client):
    blocked, paused = Settlement(faults={"run:post": "fail"}).run(), Clearance().run()
    mend()
    text = text_of(select(admin_client, "recover", blocked, paused, post="yes"))
    assert "Now completed." in text
    assert "Only an aborted or blocked run" in text
    text = text_of(select(admin_client, "halt", blocked, paused, post="yes", reason="Fraud"))
    assert "It has finished already." in text
    assert (paused.refresh().status, paused.reason) == ("halted", "Fraud")


def test_what_a_worker_had_is_recovered_on_a_worker(admin_client):
    run = Settlement(faults={"run:post": "fail"}).start()
    drain()
    mend()
    assert "Handed to a worker." in text_of(select(admin_client, "recover", run, post="yes"))
    drain()
    assert run.refresh().succeeded


def test_a_run_whose_code_is_gone_is_refused_with_the_reason(admin_client):
    run = aborted()
    Execution.objects.update(reactor="gone.Reactor")
    assert "No reactor is called" in text_of(select(admin_client, "undo", run, post="yes"))
    assert LogEntry.objects.get().change_message == "Undo requested. Refused."


def test_actions_work_under_atomic_requests(atomic_requests, admin_client):
    first, second, third, gate = aborted(), aborted(), aborted(), Gate().run()
    mend()
    select(admin_client, "undo", first, post="yes")
    admin_client.post(url("undo", second.id), yes(second))
    admin_client.post(url("recover", third.id), yes(third))
    admin_client.post(url("resume", gate.id), {"step": "opened", "payload": "false"})
    assert [x.refresh().status for x in (first, second, third)] == ["undone", "undone", "completed"]
    assert gate.refresh().value is False


@pytest.mark.parametrize("verb", ["undo", "recover", "halt", "resume", "delete"])
def test_each_action_needs_its_own_permission(client, staff, verb):
    others = {"view", "change", "undo", "recover", "halt", "resume", "delete"} - {verb}
    client.force_login(staff(*others))
    run = {"resume": Gate().run, "delete": Courier().run}.get(verb, aborted)()
    status, data = run.status, {**yes(run), "step": "opened", "payload": "true"}
    assert url(verb, run.id) not in client.get(url("change", run.id)).content.decode()
    assert client.post(url(verb, run.id), data).status_code == 403
    select(client, verb.replace("delete", "delete_selected"), run, post="yes")
    assert run.refresh().status == status
    assert not LogEntry.objects.exists()


def test_an_action_needs_the_csrf_token(admin_user):
    run, client = aborted(), Client(enforce_csrf_checks=True)
    client.force_login(admin_user)
    assert client.post(url("undo", run.id), yes(run)).status_code == 403


def test_records_are_read_only(admin_client):
    run = Courier().run()
    assert admin_client.get(url("add")).status_code == 403
    admin_client.post(url("change", run.id), {"status": "failed", "_save": "1"})
    assert run.refresh().succeeded


def test_deleting_spares_runs_with_work_outstanding(admin_client):
    kept = [aborted(), with_failed_hook(), Clearance().run()]
    first, second = Consignment().run(), Consignment().run()
    text = text_of(select(admin_client, "delete_selected", first, *kept, post="yes"))
    assert "It has work outstanding." in text
    for run in (second, *kept):
        admin_client.post(url("delete", run.id), yes(run))
    assert set(Execution.objects.values_list("id", flat=True)) == {run.id for run in kept}
    assert not ElementOutcome.objects.filter(execution_id=first.id).exists()
    assert LogEntry.objects.filter(action_flag=DELETION).count() == 2


def test_resume_keeps_a_bad_payload_in_the_form_and_signs_a_good_one(client, staff, admin_user):
    client.force_login(staff("view", "resume"))
    run = Clearance().run()

    def resume(payload):
        data = {"step": "approval", "payload": payload}
        return text_of(client.post(url("resume", run.id), data, follow=True))

    assert '"approved": null' in text_of(client.get(url("change", run.id)))
    assert "Enter a valid JSON" in resume("{oops")
    assert '{"note": "typed"} approved: Field required.' in resume('{"note": "typed"}')
    assert "enter it again" in text_of(client.get(url("resume", run.id), follow=True))
    assert "Now completed." in resume(f'{{"approved": true, "by": {admin_user.pk}}}')
    assert run.refresh().value == [True, "", "staff"]
    assert "has been resumed already" in resume('{"approved": false}')


def test_a_subclass_can_hide_runs_and_guard_single_ones(admin_client, monkeypatch):
    guarded, hidden = Courier().run(), aborted()
    visible = Execution.objects.exclude(id=hidden.id)
    monkeypatch.setattr(ExecutionAdmin, "get_queryset", lambda self, request: visible.all())
    monkeypatch.setattr(
        ExecutionAdmin, "has_undo_permission", lambda self, request, obj=None: obj is None
    )
    text = text_of(select(admin_client, "undo", guarded, hidden, post="yes"))
    assert "You lack the permission." in text
    assert "0 aborted" in text
    assert admin_client.post(url("undo", guarded.id), yes(guarded)).status_code == 403
    element = ElementOutcome.objects.earliest("id")
    for address in (url("undo", hidden.id), url("map", element.map_id), url("element", element.id)):
        assert admin_client.get(address).status_code == 404
    assert hooks_called(guarded) == hooks_called(hidden) == []


def test_recover_takes_a_run_that_is_paused_at_an_interrupt_which_is_gone(admin_client):
    def deploy(*, asks):
        class Shipping(Reactor):
            if asks:
                approval = interrupt()
            ship = step(lambda self: "shipped")

        return Shipping

    run = deploy(asks=True)().run()
    assert "Only an aborted or blocked" in text_of(select(admin_client, "recover", run))
    deploy(asks=False)
    assert "Now completed." in text_of(select(admin_client, "recover", run, post="yes"))


def test_halt_is_not_offered_while_an_elements_failure_is_on_its_way(admin_client):
    run = Settlement().start()
    assert "Reason, which is kept" in text_of(select(admin_client, "halt", run))
    Execution.objects.update(has_side_rows=True)
    Map.objects.create(id=uuid4(), execution_id=run.id, path="payouts", size=1, failure="{}")
    assert "One of its elements has failed." in text_of(select(admin_client, "halt", run))
