import pytest

from django_reactor import Reactor, Retry, Skipped, compose, step
from django_reactor.testing import assert_trace, drain, mock_step
from tests.testapp.models import Effect
from tests.testapp.reactors.kit import KitAudit, KitParcel, KitShipment

pytestmark = pytest.mark.django_db


class MockedSale(Reactor):
    amount: int

    @step(retries=Retry(max_attempts=2, base_delay=0))
    def charge(self, amount):
        return "real"

    @charge.undo
    def refund(self, result):
        Effect.objects.record(f"refund {result}")

    @charge.compensate
    def void(self, error):
        Effect.objects.record(f"void {error.exception_class}")


def test_a_mock_replaces_the_body_and_records_its_calls_until_the_block_ends():
    with mock_step(MockedSale, "charge", returns="fake") as charge:
        run = MockedSale(amount=5).run()
    assert run.value == "fake"
    assert charge.calls == [{"amount": 5}]
    charge.assert_called_once_with(amount=5)
    assert MockedSale(amount=5).run().value == "real"
    run.undo()
    assert Effect.objects.names() == ["refund fake"]


@pytest.mark.parametrize("error", [TimeoutError, TimeoutError("late")])
def test_a_mock_that_raises_is_retried_and_compensated(error):
    with mock_step(MockedSale, "charge", raises=error) as charge:
        run = MockedSale(amount=5).run()
    assert_trace(run, "run:charge run:charge compensate:charge")
    assert charge.call_count == 2
    assert Effect.objects.names() == ["void TimeoutError"]


def test_a_side_effect_gives_each_attempt_its_own_outcome():
    with mock_step(MockedSale, "charge") as charge:
        charge.side_effect = [TimeoutError, Skipped("free")]
        assert MockedSale(amount=5).run().value == "free"


def test_a_hook_can_be_mocked_beside_its_body():
    with (
        mock_step(MockedSale, "charge", returns="fake"),
        mock_step(MockedSale, "charge", action="undo") as refund,
    ):
        MockedSale(amount=5).run().undo()
    assert refund.calls == [{"result": "fake"}]
    assert Effect.objects.names() == []


def test_a_subclass_has_the_mock_only_if_it_inherits_the_step():
    class Inherits(MockedSale):
        pass

    class Replaces(MockedSale):
        @step
        def charge(self):
            return "own"

    with mock_step(MockedSale, "charge", returns="fake"):
        assert (Inherits(amount=1).run().value, Replaces(amount=1).run().value) == ("fake", "own")
    with mock_step(Inherits, "charge", returns="fake"):
        assert MockedSale(amount=1).run().value == "real"


def test_a_path_picks_one_use_of_a_child():
    class Twice(Reactor):
        first = compose(MockedSale, args={"amount": 1})
        second = compose(MockedSale, args={"amount": 2})

    with mock_step(Twice, "second.charge", returns="fake"):
        assert Twice().run().results == {"first": "real", "second": "fake"}


def test_mocks_reach_async_units_and_fan_out_elements():
    with (
        mock_step(KitShipment, "notify") as notify,
        mock_step(KitAudit, "audit") as audit,
        mock_step(KitParcel, "pack") as pack,
        mock_step(KitShipment, "parcels[1].pack", raises=OSError),
    ):
        run = KitShipment(numbers=[-1, -2]).start()
        drain()
    assert (notify.calls, audit.calls, pack.calls) == ([{}], [{}], [{"number": -1}])
    assert run.refresh().failure.path == "parcels[1].pack"


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((MockedSale, "chrage"), {}, "has no step 'chrage'. Did you mean 'charge'"),
        ((KitShipment, "parcels"), {}, "Mock one of its steps, such as 'parcels.pack'"),
        ((KitShipment, "audited"), {}, "Mock a step of KitAudit"),
        ((KitShipment, "book"), {"action": "compensate"}, "no 'compensate' hook"),
        ((MockedSale, "charge"), {"returns": 1, "raises": OSError}, "not both"),
        (("MockedSale", "charge"), {}, "takes a Reactor class"),
    ],
)
def test_a_mistake_is_named(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message), mock_step(*arguments, **options):
        pass
