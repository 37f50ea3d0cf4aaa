"""The first version of a reactor module. `versions.py` makes later ones by editing its text."""

from dataclasses import dataclass

from django_reactor import Lock, Reactor, interrupt, map_each, sleep, step, switch
from tests.testapp.models import Effect


@dataclass
class Parcel:
    weight: int


class Logging:
    def log(self, name):
        Effect.objects.record(name, self.context.run_id)


class ByAir(Logging, Reactor):
    @step
    def fly(self):
        self.log("fly")

    @fly.undo
    def unfly(self):
        self.log("unfly")


class Label(Logging, Reactor):
    n: int

    @step(limits=(Lock("printer"),))
    def stick(self):
        self.log("stick")

    @stick.undo
    def peel(self):
        self.log("peel")


class Order(Logging, Reactor):
    number: int = 1

    @step
    def pack(self):
        self.log("pack")
        return Parcel(3)

    @pack.undo
    def unpack(self, result):
        self.log("unpack")

    route = switch(on=lambda: "air", cases={"air": ByAir})
    labels = map_each(Label, over=[0], item="n", fan_out=True)
    approval = interrupt(correlation_id=lambda number: f"{__name__} {number}")
    nap = sleep(0)

    @step
    def ship(self, pack):
        self.log("ship")

    @step
    def notify(self):
        self.log("notify")
