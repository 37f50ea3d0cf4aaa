"""A buyer's trip to a supplier. Its three bookings go side by side, and each is paid for."""

from decimal import Decimal

from pydantic import SecretStr

from django_reactor import Failure, Reactor, Step, compose, step
from testproject.shop import gateway

PRICES = {"flight": Decimal(120), "hotel": Decimal(300), "car": Decimal(90)}
SOLD_OUT = {("car", "Venice")}


class Book(Step):
    """Its result is the price."""

    def run(self, what: str, city: str, card: SecretStr) -> Decimal:
        if (what, city) in SOLD_OUT:
            raise Failure(f"There is no {what} to be had in {city}.", retry=False)
        gateway.charge(PRICES[what], card, key=self.context.step_key)
        return PRICES[what]

    def undo(self) -> None:
        gateway.void(key=self.context.step_key)

    compensate = undo


class BookFlights(Reactor[Decimal]):
    city: str
    card: SecretStr

    there = step(Book, args={"what": "flight"})
    back = step(Book, args={"what": "flight"})

    @step
    def price(self, there: Decimal, back: Decimal) -> Decimal:
        return there + back


class Trip(Reactor[Decimal]):
    """`run.undo(only="car")` cancels the car alone."""

    city: str
    card: SecretStr

    flights = compose(BookFlights, parallel=True)
    hotel = step(Book, args={"what": "hotel"}, parallel=True)
    car = step(Book, args={"what": "car"}, parallel=True)

    @step
    def total(self, flights: Decimal, hotel: Decimal, car: Decimal) -> Decimal:
        return flights + hotel + car
