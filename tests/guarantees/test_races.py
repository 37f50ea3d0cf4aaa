"""Each race is run once for every moment at which the rival can cut in."""

import itertools
from functools import partial
from unittest.mock import patch

import pytest
from django.db import OperationalError

from django_reactor import AlreadyResumed, InvalidState, Run
from django_reactor.models import Execution, Hold, Interrupt, StepRecord
from django_reactor.storage.db import database
from django_reactor.storage.journal import commits
from django_reactor.storage.queueing import claims, requests
from django_reactor.testing import drain
from tests.guarantees import effort
from tests.guarantees.reactors import LOG, Approves, Declines, Locks, Pays, Reads, Ships, Signs
from tests.guarantees.staging import carry, due, races, take_over, work

pytestmark = effort.marks


def worker_with(run_id):
    return partial(carry, claims.claim(run_id))


def finish(run):
    """Do only what is due, so that a lost wake-up leaves the run waiting."""
    while due():
        work()
    return run.refresh()


def test_an_undo_that_meets_completion_still_undoes_everything():
    for race in races():
        run = Pays().start()
        race.between(worker_with(run.id), run.undo)
        assert finish(run).status == "undone"
        assert LOG[run.id] in (
            [],
            ["run:reserve", "undo:reserve"],
            ["run:reserve", "run:charge", "undo:charge", "undo:reserve"],
        )


def test_a_halt_never_leaves_a_rollback_half_done():
    endings = set()
    for race in races():
        run = Declines().start()
        _, answer = race.between(worker_with(run.id), run.halt)
        endings.add(finish(run).status)
        if run.status == "halted":
            assert not isinstance(answer, InvalidState)
            assert LOG[run.id] in ([], ["run:reserve"])
        else:
            assert LOG[run.id] == ["run:reserve", "run:charge", "compensate:charge", "undo:reserve"]
            assert not run.execution.requests
    assert endings == {"halted", "failed"}


@pytest.mark.parametrize("resume_first", [True, False])
def test_of_a_resume_and_its_timeout_exactly_one_wins(resume_first):
    endings = set()
    for race in races():
        run = Approves().run()
        # By the worker's clock it is overdue, and by the resumer's not quite.
        StepRecord.objects.filter(execution_id=run.id, kind="interrupt").update(wake_at=1)
        Execution.objects.filter(id=run.id).update(due_at=1)
        resume = partial(run.resume, "approval", "yes", background=True)
        answer = race.between(resume, work)[0] if resume_first else race.between(work, resume)[1]
        endings.add(finish(run).status)
        if isinstance(answer, InvalidState):
            assert (run.status, LOG[run.id]) == ("failed", ["run:reserve", "undo:reserve"])
        else:
            assert (run.status, LOG[run.id]) == ("completed", ["run:reserve", "run:charge"])
    assert endings == {"completed", "failed"}


def test_of_two_resumes_exactly_one_wins():
    winners = set()
    for race in races():
        run = Approves().run()
        answers = race.between(*(partial(Run(run.id).resume, "approval", x) for x in "ab"))
        refused = [isinstance(answer, AlreadyResumed) for answer in answers]
        assert sorted(refused) == [False, True]
        winners.add(winner := "ab"[refused.index(False)])
        assert finish(run).results["approval"] == winner
        assert LOG[run.id] == ["run:reserve", "run:charge"]
    assert winners == {"a", "b"}


def test_a_result_that_comes_while_its_reader_parks_wakes_it():
    for race in races():
        run = Reads().start()
        race.between(worker_with(run.id), partial(work, kind="unit"))
        assert finish(run).value == 3


def test_a_resume_that_comes_while_a_lane_parks_is_not_lost():
    for race in races():
        run = finish(Signs().start())
        run.resume("copies[0].signature", "a", background=True)
        work()
        second = partial(run.resume, "copies[1].signature", "b", background=True)
        race.between(worker_with(*due(kind="lane")), second)
        assert finish(run).status == "completed"
        assert sorted(LOG[run.id]) == ["run:copies[0].file", "run:copies[1].file"]
        assert not Interrupt.objects.filter(state="pending").exists()


def test_a_run_that_arrives_as_a_lock_is_released_gets_it():
    for race in races():
        runs = Locks().start(), Locks().start()
        race.between(*(worker_with(run.id) for run in runs))
        assert [finish(run).status for run in runs] == ["completed", "completed"]
        assert [LOG[run.id] for run in runs] == [["run:charge"], ["run:charge"]]
        assert not Hold.objects.exists()


def test_the_last_two_elements_finishing_together_end_their_map_once():
    for race in races():
        run = Ships().start()
        work()
        race.between(worker_with(*due(kind="lane")), partial(work, kind="lane"))
        assert finish(run).status == "completed"
        *labels, last = LOG[run.id]
        assert sorted(labels) == ["run:parcels[0].label", "run:parcels[1].label"]
        assert last == "run:notify"


def test_an_owner_that_was_taken_over_writes_and_starts_nothing_more():
    def succeed(run_id):
        take_over(run_id)
        work()

    for race in races():
        run = Pays().start()
        race.between(worker_with(run.id), partial(succeed, run.id))
        drain()
        assert run.refresh().status == "completed"
        completed = [entry.path for entry in run.trace if entry.status == "completed"]
        assert completed == ["reserve", "charge"]
        # Only the step in flight runs again, and the trace owns up to it.
        assert LOG[run.id] == [str(entry) for entry in run.trace]
        assert len(LOG[run.id]) <= 3


def test_a_wake_up_after_a_commit_whose_answer_was_lost_does_not_cost_the_lease():
    send = commits.Writer._send

    def losing_the_first_answer(*arguments):
        written = send(*arguments)
        if next(writes) == 0:
            raise OperationalError("connection closed")
        return written

    for race in races():
        run, writes = Pays().start(), itertools.count()
        wake = partial(database.transact, partial(requests.wake, run.id, None))
        claimed = claims.claim(run.id)
        wake()
        claimed.refresh_from_db()
        with patch.object(commits.Writer, "_send", losing_the_first_answer):
            race.between(partial(carry, claimed), wake)
        assert run.refresh().status == "completed"
