"""Within a test's transaction, siblings take turns."""

import pytest

from django_reactor import Step
from django_reactor.testing import assert_rolls_back, drain
from tests.testapp.models import Effect
from tests.testapp.reactors import parallel_sagas as p

pytestmark = pytest.mark.django_db


def test_a_branch_that_waits_still_holds_up_no_sibling():
    run = p.Retrying(script={"run:b": "fail, ok"}).run()
    assert Effect.objects.names(run.id) == ["run:a", "run:b", "run:c", "run:b", "run:z"]


def test_siblings_that_have_not_had_their_turn_never_start():
    run = p.Nested(script={"run:c.p": "fail"}).start()
    drain()
    assert Effect.objects.names(run.id) == ["run:a", "run:c.p", "compensate:c.p", "undo:a"]


def test_siblings_share_a_lock_in_turn():
    assert p.Borrowing().run().succeeded


def test_assert_rolls_back_names_the_sibling_that_leaks():
    booked = set()

    class Books(Step):
        def run(self):
            booked.add(self.context.step_key)

        def compensate(self):
            booked.discard(self.context.step_key)

    class Cancels(Books):
        undo = Books.compensate

    assert_rolls_back(p.group("Sound", b=p.act(Cancels), c=p.act(Cancels)), lambda: len(booked))
    with pytest.raises(AssertionError, match=r"1\. c: .*undo") as raised:
        assert_rolls_back(p.group("Leaky", b=p.act(Cancels), c=p.act(Books)), lambda: len(booked))
    assert "\n2. " not in str(raised.value)
