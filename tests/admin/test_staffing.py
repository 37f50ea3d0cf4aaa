"""Workers, and what the admin says where there are none."""

from uuid import uuid4

from django.contrib import messages
from django.urls import reverse

from django_reactor.admin import confirmation
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.admin.visiting import confirm, listed, say_yes, select, text_of, url
from tests.inspection.runs import aborted, with_failed_hook
from tests.testapp.reactors.admin_sagas import Courier, Echo, Freight

NO_WORKER = "No worker serves the queue “default”"


def test_runs_that_are_left_to_no_worker_are_warned_of_and_counted(admin_client, monkeypatch):
    monkeypatch.setattr(confirmation, "SECONDS_IN_REQUEST", -1)
    runs = [Courier().run(), Courier().run()]
    question = select(admin_client, "undo", *runs)
    assert NO_WORKER in text_of(question)
    answer = say_yes(admin_client, question)
    [message] = answer.context["messages"]
    assert (message.level, NO_WORKER in message.message) == (messages.WARNING, True)
    assert "2 stalled" in text_of(answer)
    assert text_of(answer).count("rolling back stalled") == 2
    assert NO_WORKER in text_of(admin_client.get(url("change", runs[0].id)))
    drain()
    assert "0 stalled" in text_of(admin_client.get(url("changelist")))


def test_the_run_of_a_dead_worker_is_stalled(admin_client):
    run = Echo().start()
    Execution.objects.update(status="running", due_at=None, token=uuid4(), lease_until=1, owner="x")
    text = text_of(admin_client.get(url("change", run.id)))
    assert ("running stalled" in text, "Running on" in text) == (True, False)
    assert listed(admin_client, worker="none") == [run.id]
    assert "Halted." in text_of(confirm(admin_client, url("halt", run.id)))


def test_a_fan_out_on_a_queue_with_no_worker_stalls_its_run(admin_client, worker, eventually):
    run = Freight().start()
    worker("default")
    eventually(lambda: run.refresh().status == "waiting")
    assert listed(admin_client, worker="none") == [run.id]
    assert "waiting stalled" in text_of(admin_client.get(url("changelist")))
    assert "the queue “other”" in text_of(admin_client.get(url("change", run.id)))
    page = text_of(admin_client.get(url("workers")))
    assert ("default 1 0 " in page, "other none 1 " in page) == (True, True)
    assert "1 thread default 0 of 100" in page


def test_the_front_page_tells_those_who_may_see_runs(client, staff, admin_client):
    index = reverse("admin:index")
    assert "need a person" not in text_of(admin_client.get(index))
    aborted(), with_failed_hook()
    for page in (index, reverse("admin:app_list", args=["django_reactor"])):
        text = text_of(admin_client.get(page))
        assert text.count("Runs need a person: 1 aborted, 1 rollback failed.") == 1
    assert "need a person" not in text_of(admin_client.get(reverse("admin:auth_user_changelist")))
    client.force_login(staff("undo", "delete"))
    assert "need a person" not in text_of(client.get(index))
    assert client.get(url("workers")).status_code == 403
