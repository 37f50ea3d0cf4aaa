"""Classes that one function makes share a name, and must never be taken for each other."""

from dataclasses import dataclass

import pytest

from django_reactor import DefinitionError, Reactor, interrupt, ref, step, switch

pytestmark = pytest.mark.django_db


def payout(provider, calls):
    class Payout(Reactor):
        pay = step(lambda self: calls.append(f"pay {provider}"))
        pay.undo(lambda self: calls.append(f"refund {provider}"))

    return Payout


def test_a_run_is_undone_by_the_class_that_ran_it():
    calls = []
    first, _ = payout("first", calls), payout("second", calls)
    first().run().undo()
    assert calls == ["pay first", "refund first"]


def test_a_switch_tells_apart_cases_of_the_same_name():
    calls = []

    class Route(Reactor):
        via: str
        pay = switch(on=ref("via"), cases={via: payout(via, calls) for via in ("a", "b")})

    Route(via="b").run().undo()
    assert calls == ["pay b", "refund b"]


def test_a_factory_used_twice_while_apps_load_is_refused(monkeypatch):
    monkeypatch.setattr("django.apps.apps.ready", False)
    with pytest.raises(DefinitionError, match=r"Meta\.name"):
        [payout(provider, []) for provider in "ab"]


def test_permissions_that_are_not_a_list_are_refused():
    with pytest.raises(DefinitionError, match="list of DRF permission classes"):

        class Approval(Reactor):
            approval = interrupt(api_permissions=object)


def test_a_constructor_is_refused_since_steps_would_not_see_what_it_sets():
    with pytest.raises(DefinitionError, match="defines __init__"):

        class Custom(Reactor):
            def __init__(self):
                self.client = object()


def test_a_class_defined_beside_a_tests_reactor_can_be_stored():
    @dataclass
    class Decision:
        approved: bool

    class Approval(Reactor):
        approval = interrupt(Decision)

    assert Approval().run().resume("approval", {"approved": True}).value == Decision(True)
