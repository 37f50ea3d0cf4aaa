"""System checks: mistakes in settings, and those in reactors that only start-up can see."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage, Error
from pydantic import ValidationError

from django_reactor import codec, tenants
from django_reactor.client.run import Run
from django_reactor.conf import Settings, config
from django_reactor.definition import registry
from django_reactor.definition.constructs.interrupt import InterruptDefinition
from django_reactor.definition.limits import RateLimit
from django_reactor.definition.plan import Plan
from django_reactor.definition.queues import task_queues
from django_reactor.errors import DefinitionError, UnstorableValue, suggest
from django_reactor.notifiers.configuration import cache_problem, queue_problem, uses_rq

#: What Django fills in for an alias that is `{}`.
_NO_ENGINE = "django.db.backends.dummy"


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    try:
        database = config().database
    except ValidationError as error:
        return [Error(text, id="django_reactor.E001") for text in _problems(error)]
    if database not in settings.DATABASES:
        text = f"DJANGO_REACTOR['DATABASE'] is {database!r}, which is not in DATABASES."
        return [Error(text + suggest(database, settings.DATABASES), id="django_reactor.E002")]
    if settings.DATABASES[database].get("ENGINE", _NO_ENGINE) in (_NO_ENGINE, ""):
        text = f"Runs are kept in the database {database!r}, which has no ENGINE in DATABASES."
        hint = "Name the one that should hold them: DJANGO_REACTOR = {'DATABASE': '<alias>'}."
        return [Error(text, hint, id="django_reactor.E002")]
    return [*_check_tenants(), *_check_queues(), *_check_cache()]


def check_reactors(**kwargs: Any) -> list[CheckMessage]:
    errors: list[CheckMessage] = []
    for plan in registry.all_plans():
        try:
            plan.inputs.check()
        except DefinitionError as error:
            errors.append(Error(str(error), obj=plan.name, id="django_reactor.E005"))
        else:
            errors += _check_schedules(plan)
        errors += [*_check_defaults(plan), *_check_wiring(plan)]
    return errors


def _check_defaults(plan: Plan) -> Iterator[CheckMessage]:
    """Otherwise this would come out only at the timeout."""
    for name, step in plan.steps.items():
        if isinstance(step, InterruptDefinition) and step.has_default:
            try:
                codec.encode(step.default, "default")
            except UnstorableValue as error:
                text = f"The default of the interrupt {name!r} cannot be stored."
                yield Error(text, str(error), obj=plan.name, id="django_reactor.E007")


def _check_schedules(plan: Plan) -> Iterator[CheckMessage]:
    """Otherwise this would come out only at a tick. Checking values might need a query."""
    fields, model = plan.inputs.model.model_fields, plan.inputs.model
    is_renamed = any(field.validation_alias for field in fields.values())
    if is_renamed or model.__pydantic_decorators__.model_validators:
        return  # Only validating could tell.
    for schedule in plan.meta.schedules:
        if callable(given := schedule.inputs):
            continue
        missing = [name for name, x in fields.items() if x.is_required() and name not in given]
        unknown = [name for name in given if name not in fields]
        problems = [f"lacks the input {name!r}." for name in missing] + [
            f"gives {name!r}, which is not an input.{suggest(str(name), fields)}"
            for name in unknown
        ]
        for problem in problems:
            text = f"Its schedule {schedule.timing!r} {problem}"
            yield Error(text, "Correct its inputs=.", obj=plan.name, id="django_reactor.E008")


def _check_wiring(plan: Plan) -> Iterator[CheckMessage]:
    from django_reactor.inspection import wiring  # That package loads the models.

    for text in wiring.misfits(plan, unit_type=Run):
        hint = "Correct one of the two annotations, or wire the parameter with args=."
        yield checks.Warning(text, hint, obj=plan.name, id="django_reactor.W002")


def _problems(error: ValidationError) -> Iterator[str]:
    known = [name.upper() for name in Settings.model_fields]
    for problem in error.errors():
        key = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            yield f"DJANGO_REACTOR has no key {key!r}.{suggest(key.upper(), known)}"
        else:
            yield f"DJANGO_REACTOR{f'[{key!r}]' if key else ''}: {problem['msg']}."


def _check_tenants() -> Iterator[CheckMessage]:
    def lists_us(setting: str) -> bool:
        return any(app.startswith("django_reactor") for app in getattr(settings, setting, ()))

    if tenants.in_use() and lists_us("TENANT_APPS"):
        text = "django_reactor is in TENANT_APPS, where no worker or heartbeat would find its runs."
        hint = "Put it in SHARED_APPS only. Each run remembers its tenant."
        yield Error(text, hint, id="django_reactor.E006")


def _check_queues() -> Iterator[CheckMessage]:
    """Reactors that stay in the caller need no queue, and with no `RQ_QUEUES` any name is one."""
    if not uses_rq():
        return
    plans, chosen = registry.all_plans(), config().model_fields_set
    queues = {config().queue: "DJANGO_REACTOR['QUEUE']"} if "queue" in chosen else {}
    for plan in plans:
        if plan.needs_workers or plan.meta.queue or plan.meta.api or plan.meta.schedules:
            queues.setdefault(plan.meta.queue or config().queue, plan.name)
    for queue, alias in task_queues().items():
        queues.setdefault(queue, f"TASKS[{alias!r}]")
    for queue, user in queues.items():
        if problem := queue_problem(queue):
            yield Error(f"{user} needs a queue for workers.", problem, id="django_reactor.E003")
    for plan in filter(_acts_by_itself, plans):
        if (queue := plan.meta.queue or config().queue) not in queues and (
            problem := queue_problem(queue)
        ):
            text = f"{plan.name} has an on_abort or an interrupt's timeout, which a worker applies."
            yield checks.Warning(text, problem, id="django_reactor.W001")


def _check_cache() -> Iterator[CheckMessage]:
    plans, chosen = registry.all_plans(), config().model_fields_set
    users = [plan.name for plan in plans if any(isinstance(x, RateLimit) for x in plan.all_limits)]
    users += ["DJANGO_REACTOR['CACHE']"] if "cache" in chosen else []
    if users and (problem := cache_problem(config().cache)):
        yield Error(f"{users[0]} needs a django-redis cache.", problem, id="django_reactor.E004")


def _acts_by_itself(plan: Plan) -> bool:
    # Only a run that pauses leaves its deadline to a worker without being handed to one.
    steps = plan.steps.values()
    times_out = any(x.times_out or (x.gates and plan.has_deadline) for x in steps)
    return plan.meta.on_abort != "manual" or times_out
