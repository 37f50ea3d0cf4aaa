import pytest
from django.contrib.auth.models import Permission, User
from django.db import connection
from rest_framework.test import APIClient

from django_reactor.definition import registry
from tests.testapp.models import Account


class Caller(APIClient):
    """Sends JSON, with a session like a browser's."""

    def __init__(self, user=None):
        super().__init__()
        self.default_format, self.user = "json", user
        if user:
            self.force_login(user)

    def start(self, reactor, inputs=None, **options):
        url = f"/api/reactors/testapp.{reactor}/runs/"
        return self.post(url, {} if inputs is None else inputs, **options)

    def act(self, run_id, action, **body):
        return self.post(f"/api/runs/{run_id}/{action}/", body)

    def read(self, run_id, part="", **query):
        return self.get(f"/api/runs/{run_id}/{part and f'{part}/'}", query).json()


@pytest.fixture
def caller(db):
    """`caller("ann", "view")` is signed in with `view_execution`; `caller()` is anonymous."""

    def make(name=None, *verbs):
        if name is None:
            return Caller()
        user = User.objects.create_user(name)
        codenames = [f"{verb}_execution" for verb in verbs]
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        return Caller(user)

    return make


@pytest.fixture
def operator(caller):
    return caller("operator", "add", "view", "resume", "undo", "halt")


@pytest.fixture
def account(db):
    """It belongs to the user called "starter"."""
    return Account.objects.create(name="starter", balance=100)


@pytest.fixture
def approver(caller, account):
    approver = caller("approver")
    approver.user.groups.create(name=account.name)
    return approver


@pytest.fixture
def atomic_requests(monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    """A reactor that a test defines must not stay exposed to the tests after it."""
    monkeypatch.setattr(registry, "_plans", {plan.name: plan for plan in registry.all_plans()})
