"""What only their records can say of some runs, with a few queries for all of them together."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db.models import Case, F, Max, Min, Q, QuerySet, When

from django_reactor.inspection.about import labels
from django_reactor.inspection.excerpt import read
from django_reactor.models import Execution, StepRecord
from django_reactor.state import causes
from django_reactor.state.causes import Cause
from django_reactor.state.history import FAILED, RUN
from django_reactor.state.record import Record
from django_reactor.statuses import Status, StepStatus
from django_reactor.storage.runs import failed_hooks


class Hindsight:
    def __init__(self, runs: Sequence[Execution]) -> None:
        self._runs = runs

    @staticmethod
    def ended_late(run: Execution) -> bool:
        """Whether its `finished_at` is when someone dealt with it, which may be days later."""
        halted_after_crash = run.status == Status.HALTED and run.termination
        return bool((run.round and run.ending) or halted_after_crash)

    def last_activity(self, run: Execution) -> datetime | None:
        """Before anyone undid it."""
        return self._last_activities.get(run.id)

    def outlived_its_crash(self, run: Execution) -> bool:
        return causes.may_have_stopped_for_a_crash(run) and run.id in self._survivors

    def failed_hook(self, run: Execution) -> Record | None:
        """The first that is outstanding."""
        return self._failed_hooks.get(run.id) if run.rollback_failed else None

    @cached_property
    def about(self) -> dict[UUID, list[str]]:
        return labels(self._runs)

    @cached_property
    def _last_activities(self) -> dict[UUID, datetime]:
        records = _records([x for x in self._runs if self.ended_late(x)])
        # What was cut off is recorded only once someone notices.
        has_no_end = Q(status=StepStatus.INTERRUPTED) | Q(finished_at=None)
        moment = Case(When(has_no_end, "started_at"), default="finished_at")
        first_round = records.filter(element=None, round=0).values_list("execution_id")
        return dict(first_round.annotate(last=Max(moment)))

    @cached_property
    def _survivors(self) -> set[UUID]:
        crashed = [run for run in self._runs if causes.may_have_stopped_for_a_crash(run)]
        places = {x.id: cause.path for x in crashed if (cause := Cause.of(x.termination))}
        forward = _records(crashed).filter(action=RUN)
        there = forward.filter(path__in={*places.values()} - {""}).order_by("id")
        newest = {
            run_id: status
            for run_id, path, status in there.values_list("execution_id", "path", "status")
            if path == places[run_id]
        }
        survivors = {x for x, status in newest.items() if status != StepStatus.INTERRUPTED}
        # A crash between two steps left no record, but a run that came to its own end outlived it.
        unplaced = [run_id for run_id in places if run_id not in newest]
        completed = Execution.objects.filter(id__in=unplaced).exclude(value="")
        halts = forward.filter(execution_id__in=unplaced, status=StepStatus.HALTED)
        return survivors.union(
            completed.values_list("id", flat=True), halts.values_list("execution_id", flat=True)
        )

    @cached_property
    def _failed_hooks(self) -> dict[UUID, Record]:
        unclean = [run for run in self._runs if run.rollback_failed]
        whole = [run for run in unclean if run.ending]
        final = _records(whole).filter(status=FAILED, wake_at=None, round=F("execution__round"))
        firsts = final.exclude(action=RUN).values_list("execution_id").annotate(first=Min("id"))
        run_of = {record_id: run_id for run_id, record_id in firsts}
        found = {
            run_of[pk]: record for pk, record in read(StepRecord.objects.filter(id__in=run_of))
        }
        for run in unclean:
            if not run.ending:  # Which of its parts were tried again takes a closer look.
                found.update((run.id, x) for _, x in failed_hooks.outstanding(run, most=1))
        return found


def _records(runs: Sequence[Execution]) -> QuerySet[StepRecord]:
    return StepRecord.objects.filter(execution_id__in=[run.id for run in runs])
