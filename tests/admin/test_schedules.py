"""The page of schedules."""

import pytest
from django.contrib.auth.models import Permission
from django.urls import reverse

from django_reactor import Cron, Every, Run
from django_reactor.client import schedules
from django_reactor.models import Execution
from tests.support.timetables import deployer

LIST = "admin:django_reactor_schedule_changelist"


@pytest.fixture
def deploy(monkeypatch):
    return deployer(monkeypatch)


@pytest.fixture
def allowed(client, staff):
    def allowed(*verbs):
        user = staff()
        codenames = [f"{verb}_schedule" for verb in verbs]
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        client.force_login(user)
        return client

    return allowed


def address(verb):
    return reverse(f"admin:django_reactor_schedule_{verb}", args=[schedules.listings()[0].id])


@pytest.mark.parametrize(
    ("verbs", "codes"),
    [
        (["pause", "start"], [403, 403, 403, 403]),
        (["view"], [200, 403, 403, 403]),
        (["view", "pause"], [200, 302, 302, 403]),
        (["view", "start"], [200, 403, 403, 302]),
    ],
)
def test_each_action_needs_its_permission(deploy, allowed, verbs, codes):
    deploy(Every(60))
    client = allowed(*verbs)
    page = client.get(reverse(LIST))
    posts = [client.post(address(verb)) for verb in ("pause", "unpause", "start")]
    assert [response.status_code for response in (page, *posts)] == codes
    assert [b">Pause<" in page.content, b">Start now<" in page.content] == [
        codes[1] == 302,
        codes[3] == 302,
    ]
    assert Execution.objects.count() == (codes[3] == 302)


def test_only_a_post_changes_anything(deploy, admin_client):
    deploy(Every(60))
    assert admin_client.get(address("pause")).status_code == 405
    assert b"Start office.Report now?" in admin_client.get(address("start")).content
    assert (schedules.listings()[0].paused, Execution.objects.count()) == (False, 0)


def test_it_shows_the_next_tick_in_its_zone_the_last_run_and_a_pause(
    deploy, admin_client, atomic_requests, redis
):
    deploy(Cron("0 6 * * *", "Asia/Tokyo", inputs={"label": "daily"}))
    page = admin_client.post(address("start"), follow=True).text
    run = Run.get(Execution.objects.get().id)
    assert (run.inputs, "06:00:00 JST" in page, str(run.id) in page) == (
        {"label": "daily"},
        True,
        True,
    )
    assert "No worker serves the queue “default”" in page
    assert "allows no overlap" in admin_client.post(address("start"), follow=True).text
    assert ">Unpause<" in admin_client.post(address("pause"), follow=True).text


def test_inputs_that_raise_and_a_schedule_that_has_changed_are_reported(deploy, admin_client):
    deploy(Every(60, inputs=lambda at: 1 / 0))
    stale = address("start")
    assert "was not started: ZeroDivisionError" in admin_client.post(stale, follow=True).text
    deploy(Every(61))
    assert admin_client.post(stale).status_code == 404
