import pytest
from django.contrib.auth.models import Permission
from django.db import connection


@pytest.fixture
def staff(db, django_user_model):
    """`staff("view", "undo")` makes a member of staff with just those permissions on runs."""

    def make(*verbs):
        user = django_user_model.objects.create_user("staff", password="secret", is_staff=True)
        codenames = [f"{verb}_execution" for verb in verbs]
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        return user

    return make


@pytest.fixture
def atomic_requests(transactional_db, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
