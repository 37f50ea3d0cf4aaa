"""Finds a reactor by the name that its runs are stored under."""

from django.apps import apps

from django_reactor.definition.plan import Plan
from django_reactor.errors import CodeMismatch, DefinitionError, suggest

_plans: dict[str, Plan] = {}
# A default name needs the app's label, which is unknown until Django has loaded the apps.
_unnamed: list[Plan] = []
_functions_with_reactors: set[str] = set()


def register(plan: Plan) -> None:
    if _is_local(plan.reactor) and apps.ready:
        _functions_with_reactors.add(_defining_function(plan.reactor))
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


def prefer(plan: Plan) -> None:
    """Of the classes that functions have defined under one name, the last one run is meant."""
    if _is_local(plan.reactor):
        _name_all()
        _plans[plan.name] = plan


def is_beside_a_local_reactor(cls: type) -> bool:
    return _is_local(cls) and _defining_function(cls) in _functions_with_reactors


def _name_all() -> None:
    while _unnamed:
        plan = _unnamed.pop(0)
        if other := _plans.get(plan.name):
            _resolve_clash(plan, other)
        _plans[plan.name] = plan


def _resolve_clash(new: Plan, old: Plan) -> None:
    locals_ = [plan for plan in (new, old) if _is_local(plan.reactor)]
    if not locals_ and _place(new.reactor) == _place(old.reactor):
        return  # Its module was reloaded.
    if len(locals_) == 2 and apps.ready:
        return  # Tests that define their own reactors. Before that it is a factory in an app.
    if locals_ == [new] and not new.meta.name:
        new.name = _place(new.reactor)
        return
    if locals_ == [old] and not old.meta.name and apps.ready:
        return
    raise DefinitionError(
        f"{_place(new.reactor)} and {_place(old.reactor)} would both be stored as "
        f"{new.name!r}. Rename one, or give it a Meta.name."
    )


def _is_local(reactor: type) -> bool:
    return "<locals>" in reactor.__qualname__


def _defining_function(cls: type) -> str:
    return _place(cls).partition(".<locals>")[0]


def _place(reactor: type) -> str:
    return f"{reactor.__module__}.{reactor.__qualname__}"
