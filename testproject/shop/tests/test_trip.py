import pytest

from django_reactor.testing import assert_rolls_back
from testproject.shop import gateway
from testproject.shop.reactors.trip import Trip

pytestmark = pytest.mark.django_db(transaction=True)


def trip(city="Rome"):
    return Trip(city=city, card=gateway.GOOD_CARD)


def test_the_car_is_cancelled_alone_and_never_twice():
    run = trip().run()
    assert run.value == gateway.balance() == 630
    assert (run.undo(only="car").status, gateway.balance()) == ("completed", 540)
    assert (run.undo().status, gateway.balance()) == ("undone", 0)
    assert [x.path for x in run.trace if x.action == "undo"].count("car") == 1


def test_nothing_stays_booked_if_one_part_is_sold_out():
    run = trip("Venice").run()
    assert (run.failure.step, gateway.balance()) == ("car", 0)
    assert "hotel" in [x.path for x in run.trace if x.action == "undo"]


def test_it_leaves_no_charge_behind():
    assert_rolls_back(trip, gateway.balance)
