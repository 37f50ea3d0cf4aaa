import pytest

from django_reactor.testing import assert_trace, drain
from tests.testapp.reactors.kit import KitParcel, KitShipment

pytestmark = pytest.mark.django_db


def test_the_trace_is_read_afresh_and_may_be_given_as_a_list():
    run = KitParcel(number=1).start()
    assert_trace(run, "")
    drain()
    assert_trace(run, ["run:pack"])


def test_a_difference_is_shown_with_why_the_run_failed():
    run = KitShipment(numbers=[-1]).start()
    drain()
    with pytest.raises(AssertionError) as caught:
        assert_trace(run, "run:book run:notify run:audited run:parcels[0].pack run:send")
    assert str(caught.value).splitlines() == [
        "The trace of testapp.KitShipment is not as expected (- expected, + happened):",
        "",
        "    run:book",
        "    run:notify",
        "    run:audited",
        "    run:parcels[0].pack  (failed)",
        "  - run:send",
        "  + undo:book",
        "",
        f"Its status is failed. {run.reactor} failed at parcels[0].pack: ValueError: no parcel -1",
    ]


@pytest.mark.parametrize("expected", ["run:pack", "undo:pack run:pack", "run:pack undo:pack x"])
def test_a_part_or_another_order_is_not_enough(expected):
    with pytest.raises(AssertionError):
        assert_trace(KitParcel(number=1).run().undo(), expected)
