import pytest

from django_reactor.definition import registry


@pytest.fixture(autouse=True)
def _forget_reactors(monkeypatch):
    """Some reactors here are wrong on purpose, and must not reach another test's system checks."""
    monkeypatch.setattr(registry, "_plans", {plan.name: plan for plan in registry.all_plans()})
