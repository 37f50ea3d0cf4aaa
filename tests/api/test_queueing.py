"""A client cannot put its run ahead of others."""

import pytest

from django_reactor.models import Execution

WISHES = {"priority": 100, "queue": "other"}


@pytest.mark.parametrize("name", WISHES)
def test_neither_is_an_input(operator, name):
    answer = operator.start("ApiEcho", {"data": 1, name: WISHES[name]})
    assert (answer.status_code, list(answer.json())) == (400, [name])
    assert not Execution.objects.exists()


def test_neither_is_read_from_the_address_or_the_headers(operator):
    headers = {"Priority": "100", "Queue": "other", "Prefer": "priority=100, queue=other"}
    answer = operator.start("ApiEcho", {"data": WISHES}, query_params=WISHES, headers=headers)
    assert answer.status_code == 202
    assert Execution.objects.values_list("priority", "queue").get() == (0, "default")
