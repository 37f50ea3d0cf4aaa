"""Versions of a scheduled reactor, which leave no trace in the registry."""

from django_reactor import Reactor, step
from django_reactor.definition import registry, timetable


def stamped(at):
    return {"label": at.isoformat()}


def deployer(monkeypatch):
    """Its result makes some schedules the only ones that this code has, and lists them."""
    registry.all_plans()
    monkeypatch.setattr(registry, "_plans", {})

    def deploy(*given):
        class Report(Reactor):
            label: str = ""

            write = step(lambda self, label: label)

            class Meta:
                name = "office.Report"
                schedules = given

        return timetable.entries()

    return deploy
