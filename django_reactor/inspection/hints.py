"""Saves a page the queries for side tables in which its runs have no rows."""

from django.db.models import OuterRef, QuerySet, Subquery

from django_reactor.models import Execution, ProgressReport, Subject

_Side = type[Subject | ProgressReport]
_NAMES: dict[_Side, str] = {Subject: "any_subject", ProgressReport: "any_report"}


def added_to(runs: QuerySet[Execution]) -> QuerySet[Execution]:
    # Not EXISTS, for which PostgreSQL may read the whole side table.
    firsts = {
        name: Subquery(model.objects.filter(execution=OuterRef("id")).values("execution")[:1])
        for model, name in _NAMES.items()
    }
    return runs.annotate(**firsts)


def may_have(run: Execution, model: _Side) -> bool:
    return bool(vars(run).get(_NAMES[model], True))
