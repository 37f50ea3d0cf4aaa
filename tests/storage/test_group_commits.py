"""Each member of a group commit has a fence of its own."""

from uuid import uuid4

import pytest

from django_reactor import Reactor, step
from django_reactor.models import Execution
from django_reactor.statuses import Request
from django_reactor.storage.journal import group_commits
from django_reactor.storage.journal.commits import Commit, Writer
from django_reactor.storage.queueing import claims

pytestmark = pytest.mark.django_db(transaction=True)

MEANWHILE = {
    "taken over": {"token": uuid4()},
    "committed already": {"version": 99},
    "asked to halt": {"requests": int(Request.HALT)},
}


class Member(Reactor):
    only = step(lambda self: None)


@pytest.mark.parametrize("what", MEANWHILE)
def test_a_member_that_is_fenced_off_writes_nothing_and_stops_no_other(what):
    executions = [claims.claim(Member().start().id) for _ in range(3)]
    Execution.objects.filter(id=executions[1].id).update(**MEANWHILE[what])

    answers = group_commits.write(
        [
            (Writer(x), Commit({"reason": "written"}, unless_asked=int(Request.HALT)))
            for x in executions
        ]
    )

    assert answers == [0, None, 0]
    reasons = [Execution.objects.get(id=x.id).reason for x in executions]
    assert reasons == ["written", "", "written"]
