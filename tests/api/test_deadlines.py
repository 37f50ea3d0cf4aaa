"""A run's deadline, and `wake/`."""

from django_reactor import Snooze
from django_reactor.testing import drain, mock_step
from tests.testapp.reactors.api_sagas import ApiReview


def test_a_deadline_is_shown_while_it_applies(operator):
    run = ApiReview().run(deadline=60)
    assert operator.read(run.id)["deadline"]
    drain(until=61)
    shown = operator.read(run.id)
    assert (shown["status"], shown["deadline"]) == ("failed", None)


def test_waking_needs_the_permission_to_resume(caller):
    with mock_step(ApiReview, "draft", raises=Snooze(3600)):
        run = ApiReview().run()
    assert caller("other", "view", "halt").act(run.id, "wake").status_code == 403
    assert caller("waker", "resume").act(run.id, "wake").status_code == 202
    drain(until=0)
    assert run.refresh().status == "paused"
