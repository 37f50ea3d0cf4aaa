"""Snoozes, deadlines and loops on a run's pages."""

from django_reactor.testing import drain
from tests.admin.visiting import text_of, url
from tests.testapp.reactors import timed_sagas as t


def test_many_snoozes_are_one_line(client, staff):
    client.force_login(staff("view", "undo"))
    run = t.Polling(script={"run:b": "snooze=60"}).run(deadline=3600)
    drain(until=270)
    page = text_of(client.get(url("change", run.id)))
    assert ("It snoozed 5 times." in page, "Deadline" in page) == (True, True)
    assert "compensate b" in text_of(client.get(url("undo", run.id)))


def test_a_constructs_deadline_is_marked(client, staff):
    client.force_login(staff("view"))
    run = t.BoundedWait().run()
    drain(until=3601)
    page = text_of(client.get(url("change", run.id)))
    assert ("has a deadline" in page, "The deadline of b passed" in page) == (True, True)


def test_rounds_have_pages_and_are_previewed_newest_first(client, staff):
    client.force_login(staff("view", "undo"))
    run = t.Hourly().run()
    drain()
    assert "every 3600 s" in text_of(client.get(url("change", run.id)))
    assert "b[1].p" in text_of(client.get(url("element", run.execution.elements.get(index=1).id)))
    question = text_of(client.get(url("undo", run.id)))
    assert question.index("undo b[2].p") < question.index("undo b[0].p")
