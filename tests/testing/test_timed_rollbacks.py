"""`assert_rolls_back` with steps that snooze, and with loops."""

import pytest

from django_reactor import Reactor, Snooze, repeat, step
from django_reactor.testing import assert_rolls_back
from tests.testapp.models import Effect

pytestmark = pytest.mark.django_db


class BooksOnItsSecondCall(Reactor):
    count: int = 0

    @step(deadline=3600)
    def book(self, count):
        key = self.context.step_key
        if Effect.objects.get_or_create(name="asked", run=key)[1]:
            return Snooze(60)
        Effect.objects.record("booked", key)
        return count + 1

    @book.undo
    def cancel(self):
        Effect.objects.filter(run=self.context.step_key).delete()


class Compensates(BooksOnItsSecondCall):
    @BooksOnItsSecondCall.book.compensate
    def void(self):
        self.cancel()


def looping(child):
    body = {"rounds": repeat(child, feed="count", until=lambda count: count == 2, every=60)}
    return type(Reactor)(f"Loops{child.__name__}", (Reactor,), {**body, "__module__": __name__})


def booked():
    return Effect.objects.filter(name="booked").count()


def test_a_sound_loop_passes():
    assert_rolls_back(looping(Compensates), booked)


def test_the_fault_goes_into_the_call_that_does_the_work():
    with pytest.raises(AssertionError, match=r"rounds\[0\]\.book: its compensate is missing"):
        assert_rolls_back(looping(BooksOnItsSecondCall), booked)
