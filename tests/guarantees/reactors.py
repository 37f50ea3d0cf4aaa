"""Small reactors for the staged races. What they do is logged by run, outside the database."""

from collections import defaultdict

from django_reactor import (
    Failure,
    Lock,
    Reactor,
    Step,
    async_step,
    interrupt,
    map_each,
    step,
)

LOG = defaultdict(list)


class Logged(Step):
    def run(self):
        self.log()

    def undo(self):
        self.log()

    compensate = undo

    def log(self):
        LOG[self.context.run_id].append(f"{self.context.action}:{self.context.path}")


class Failing(Logged):
    def run(self):
        self.log()
        raise Failure("declined")


class Pays(Reactor):
    reserve = step(Logged)
    charge = step(Logged)


class Declines(Reactor):
    reserve = step(Logged)
    charge = step(Failing)


class Approves(Reactor):
    reserve = step(Logged)
    approval = interrupt(str, timeout=3600)
    charge = step(Logged)


class Reads(Reactor):
    @async_step
    def quote(self):
        return 3

    @step
    def total(self, quote):
        return quote.value


class Locks(Reactor):
    charge = step(Logged, limits=(Lock("account"),))


class Ships(Reactor):
    class Parcel(Reactor):
        number: int
        label = step(Logged)

    parcels = map_each(Parcel, over=[0, 1], item="number", fan_out=True)
    notify = step(Logged)


class Signs(Reactor):
    class Copy(Reactor):
        number: int
        signature = interrupt(str)
        file = step(Logged)

    copies = map_each(Copy, over=[0, 1], item="number", fan_out=True)
