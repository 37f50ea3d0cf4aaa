import json
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from django_reactor.testing import assert_rolls_back, drain
from testproject.shop import cloud, webhooks
from testproject.shop.models import Server
from testproject.shop.reactors.storefront import ProvisionStorefront

pytestmark = [pytest.mark.django_db, pytest.mark.urls("testproject.urls")]

CERTIFICATE = {"hostname": "tea.example.com", "serial": "0A"}


@pytest.fixture
def issue(client, settings):
    settings.GATEWAY_WEBHOOK_SECRET = "for this test"
    body = json.dumps(CERTIFICATE).encode()
    headers = {"Gateway-Signature": webhooks.signature(body, int(time.time()))}
    return lambda: client.post("/webhooks/certificates/", body, "application/json", headers=headers)


def storefront():
    return ProvisionStorefront(hostname="tea.example.com")


def test_the_certificate_may_come_while_it_polls(issue):
    run = storefront().start()
    drain(until=12)
    assert "snooze of address" in run.refresh().waiting_for
    Server.objects.update(boots_at=timezone.now())
    assert [issue().status_code, issue().status_code] == [202, 200]
    drain(until=0)
    assert run.refresh().value.endswith("certificate 0A")


@pytest.mark.parametrize(("boots", "step"), [(False, "address"), (True, "certificate")])
def test_the_server_is_destroyed_at_a_deadline(issue, boots, step):
    run = storefront().start()
    drain(until=0)
    Server.objects.update(boots_at=timezone.now() + timedelta(days=0 if boots else 1))
    drain(until=timedelta(minutes=61))
    failure = run.refresh().failure
    assert (failure.exception_class, failure.step) == ("DeadlineExceeded", step)
    assert not Server.objects.exists()
    assert issue().status_code in (404, 409)


def test_it_leaves_no_server_behind(monkeypatch):
    monkeypatch.setattr(cloud, "BOOT_TIME", timedelta(0))
    assert_rolls_back(storefront, Server.objects.count, payloads={"certificate": CERTIFICATE})
