import pytest

from django_reactor.models import Execution, Hold, HoldKey
from django_reactor.statuses import FINISHED


@pytest.fixture(autouse=True)
def _finished_runs_keep_only_period_marks(db, redis, request):
    if "transactional_db" in request.fixturenames:
        request.getfixturevalue("transactional_db")  # So that it is emptied after this looks.
    yield
    kept = Hold.objects.exclude(state=Hold.State.SPENT)
    assert list(kept.filter(execution__in=Execution.objects.filter(status__in=FINISHED))) == []
    assert not HoldKey.objects.exclude(digest__in=kept.values("digest")).exists()
