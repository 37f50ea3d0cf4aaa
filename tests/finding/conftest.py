import pytest

from tests.admin.conftest import staff as staff
from tests.api.conftest import caller as caller
from tests.management.conftest import cli as cli
from tests.testapp.models import Account


@pytest.fixture
def account(db):
    return Account.objects.create(id=1006, name="Ada@Example.com")
