"""`Prefer: wait`, and ATOMIC_REQUESTS, under which a run must be committed before it can start."""

import pytest
from django.db import transaction

from django_reactor.api.base import BaseViewSet
from django_reactor.models import Execution

pytestmark = pytest.mark.usefixtures("atomic_requests")


def test_every_action_can_wait_for_a_real_worker(worker, operator, monkeypatch):
    monkeypatch.setattr(BaseViewSet, "max_wait", 100)
    worker()
    wait = {"Prefer": "respond-async, wait=90"}
    started = operator.start("ApiReview", headers=wait)
    assert (started.status_code, started.json()["status"]) == (202, "paused")
    assert started["Preference-Applied"] == "wait=90"
    url = started["Location"]
    resumed = operator.post(f"{url}resume/", {"step": "verdict", "payload": 7}, headers=wait)
    assert (resumed.json()["status"], resumed.json()["value"]) == ("completed", 7)
    assert operator.post(f"{url}halt/").status_code == 409
    undone = operator.post(f"{url}undo/", headers=wait).json()
    assert (undone["status"], undone["value"]) == ("undone", None)
    assert operator.post(f"{operator.start('ApiReview')['Location']}halt/").status_code == 202


def test_a_wait_is_capped_and_then_answers_with_the_run_as_it_is(operator, monkeypatch):
    monkeypatch.setattr(BaseViewSet, "max_wait", 1)
    answer = operator.start("ApiEcho", headers={"Prefer": f"wait={'9' * 5000}"})
    assert (answer.status_code, answer.json()["status"]) == (202, "queued")
    assert answer["Preference-Applied"] == "wait=1"


@pytest.mark.parametrize("preference", ["wait", "wait=-1", "wait=nan", "wait=1x", "nowait=1"])
def test_a_malformed_preference_is_ignored(operator, preference):
    answer = operator.start("ApiEcho", headers={"Prefer": preference})
    assert answer.status_code == 202
    assert "Preference-Applied" not in answer


def test_inside_a_transaction_a_start_joins_it_and_does_not_wait(operator):
    with transaction.atomic():
        answer = operator.start("ApiEcho", headers={"Prefer": "wait=10"})
        assert answer.status_code == 202
        assert "Preference-Applied" not in answer
        transaction.set_rollback(True)
    assert not Execution.objects.exists()


def test_a_refusal_does_not_spoil_the_transaction_of_a_test_case(operator):
    operator.start("ApiEcho")
    assert operator.start("ApiCharge").status_code == 400
    assert Execution.objects.count() == 1
