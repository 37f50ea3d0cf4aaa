"""A deploy that renames every step of some reactors, and keeps the old names with `name=`."""

from django_reactor import Reactor, compose, interrupt, map_each, ref
from django_reactor.definition import registry
from tests.release.project import reactors
from tests.release.project.reactors import Approval, work


def deploy():
    for old in (reactors.Gated, reactors.Composed, reactors.InlineGated, reactors.GatedElement):
        del registry._plans[old._plan.name]

    class Gated(Reactor):
        number: int = 0

        reserve = work(ref("number"), name="a")
        approval = interrupt(Approval, name="b")
        ship = work(ref("approval"), name="c")

    class Composed(Gated):
        approval = compose(Gated, name="b")

    class GatedElement(Reactor):
        number: int

        pack = work(ref("number"), name="x")
        inspection = interrupt(Approval, name="gate")

    class InlineGated(Gated):
        approval = map_each(GatedElement, over=[10, 11], item="number", name="b")
        ship = work(lambda approval: list(approval), name="c")
