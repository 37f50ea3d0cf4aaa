"""Finds a reactor by the name that its runs are stored under."""

from django.apps import apps

from django_reactor.definition.plan import Plan
from django_reactor.errors import CodeMismatch, DefinitionError, suggest

_plans: dict[str, Plan] = {}
# A default name needs the app's label, which is unknown until Django has loaded the apps.
_unnamed: list[Plan] = []


def register(plan: Plan) -> None:
    _unnamed.append(plan)
    if apps.apps_ready:
        _name_all()


def all_plans() -> list[Plan]:
    _name_all()
    return [_plans[name] for name in sorted(_plans)]


def get_plan(name: str) -> Plan:
    _name_all()
    if plan := _plans.get(name):
        return plan
    raise CodeMismatch(
        f"No reactor is called {name!r}.{suggest(name, _plans)} If it was renamed or moved to "
        f"another app, give it Meta.name = {name!r}."
    )


def _name_all() -> None:
    while _unnamed:
        plan = _unnamed.pop(0)
        if (other := _plans.get(plan.name)) and not _redefines(plan.reactor, other.reactor):
            raise DefinitionError(
                f"{_place(plan.reactor)} and {_place(other.reactor)} would both be stored as "
                f"{plan.name!r}. Rename one, or give it a Meta.name."
            )
        _plans[plan.name] = plan


def _redefines(new: type, old: type) -> bool:
    """A module that is reloaded, or a test that defines its own reactor, replaces the old one."""
    if _place(new) == _place(old):
        return True
    (new_scope, _, _), (old_scope, _, _) = (_place(c).partition(".<locals>") for c in (new, old))
    return new_scope != old_scope and all("<locals>" in c.__qualname__ for c in (new, old))


def _place(reactor: type) -> str:
    return f"{reactor.__module__}.{reactor.__qualname__}"
