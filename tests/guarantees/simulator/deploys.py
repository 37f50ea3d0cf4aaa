"""The plan that a deploy makes of another."""

from dataclasses import replace
from itertools import count

from tests.guarantees.simulator.shapes import Plan, Step, within


def deployed(plan, changes):
    for change in changes:
        plans = sum(isinstance(shape, Plan) for shape in within(plan))
        plan = _rewritten(plan, change, count(-(change.plan % plans)))
    return plan


def _rewritten(shape, change, countdown):
    is_meant = isinstance(shape, Plan) and next(countdown) == 0
    inner = {}
    for name in {"child", "unit"} & vars(shape).keys():
        inner[name] = _rewritten(getattr(shape, name), change, countdown)
    for name in {"steps", "cases"} & vars(shape).keys():
        inner[name] = tuple(_rewritten(x, change, countdown) for x in getattr(shape, name))
    shape = replace(shape, **inner)
    return _changed(shape, change) if is_meant else shape


def _changed(plan, change):
    steps, place = [*plan.steps], change.place % len(plan.steps)
    numbers = [plan.number(other) for other in range(len(steps))]
    match change.kind:
        case "add":
            # Never the number of one that an earlier change removed.
            numbers.insert(place, max(*numbers, 4) + 1)
            steps.insert(place, Step(limited=plan.limited))
        case "remove" if len(steps) > 1:
            del steps[place], numbers[place]
        case "reorder":
            steps.append(steps.pop(place))
            numbers.append(numbers.pop(place))
        case "rename":
            plan = replace(plan, renamed=True)
        case "parallel":
            plan = replace(plan, parallel=() if plan.parallel else ((),) * len(steps))
        case "limit" if isinstance(steps[place], Step):
            steps[place] = replace(steps[place], limited=not steps[place].limited)
        case "limit" | "reactor's limit":
            plan = replace(plan, limited=not plan.limited)
    return replace(plan, steps=tuple(steps), numbers=tuple(numbers))
