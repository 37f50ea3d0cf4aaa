"""One process carries many runs, on few threads and connections."""

import os
import signal
from collections import Counter
from contextlib import closing

import django_rq
import pytest
from django.db import connection, transaction
from django.utils import timezone, translation

from django_reactor import Run
from django_reactor.models import Execution, StepRecord
from django_reactor.storage.db.database import Now
from tests.support.proxy import DatabaseProxy
from tests.testapp.models import Account, Effect
from tests.testapp.reactors import crowds
from tests.testapp.reactors.worker_sagas import WorkerOrder

has_a_server = pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no server")


class Notes:
    def __init__(self, path):
        self.path = path
        path.touch()

    def __call__(self, word):
        """The rest of each line that begins with `word`."""
        lines = map(str.split, self.path.read_text().splitlines())
        return [line[1:] for line in lines if line[0] == word]

    def open_gate(self):
        self.path.with_suffix(".open").touch()


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES", str(path := tmp_path / "notes"))
    return Notes(path)


@pytest.fixture
def all_complete(eventually):
    def all_complete():
        eventually(lambda: not Execution.objects.filter(finished_at=None).exists(), timeout=90)
        assert list(Execution.objects.exclude(status="completed").values("failure")[:1]) == []

    return all_complete


def start(reactor, count):
    with transaction.atomic():
        return [reactor.start() for _ in range(count)]


def test_a_process_takes_as_many_as_its_concurrency_and_no_more(
    worker, notes, eventually, all_complete
):
    start(crowds.Awaiting(), 130)
    worker()
    eventually(lambda: len(notes("wait")) == 100)
    with pytest.raises(TimeoutError):
        crowds.Quick().start().wait(0.5)
    assert len(notes("first")) == 100
    notes.open_gate()
    all_complete()


@has_a_server
def test_runs_that_await_hold_no_thread_and_no_connection_though_they_have_queried(
    worker, notes, eventually, all_complete
):
    start(crowds.Awaiting(queries=True), 300)
    with closing(DatabaseProxy()) as proxy:
        process = worker("--concurrency", 300, env={"DATABASE_URL": proxy.url})
        eventually(lambda: len(notes("wait")) == 300)
        assert max(int(threads) for *_, threads in notes("wait")) < 25
        assert len(proxy.lines) <= 12
        notes.open_gate()
        all_complete()
        assert process.terminate() == 0
        assert sum(line.sent.count(b"INSERT INTO django_reactor_step") for line in proxy.lines) <= (
            300 if connection.vendor == "postgresql" else 900
        )


def test_after_a_kill_with_2000_in_flight_only_the_bodies_in_flight_run_again(
    worker, notes, eventually, all_complete
):
    start(crowds.Awaiting(), 2000)
    worker("--concurrency", 2000, reactor={"LEASE": 3600})
    eventually(lambda: len(notes("wait")) == 2000, timeout=60)
    os.kill(int(notes("wait")[0][1]), signal.SIGKILL)
    eventually(lambda: len(notes("wait")) == 4000, timeout=60)
    notes.open_gate()
    all_complete()
    for word, times in {"first": 1, "wait": 2, "last": 1}.items():
        assert Counter(Counter(line[0] for line in notes(word)).values()) == {times: 2000}


def test_sigterm_hands_back_all_2000(worker, notes, eventually):
    start(crowds.Awaiting(), 2000)
    process = worker("--concurrency", 2000)
    eventually(lambda: len(notes("wait")) == 2000, timeout=60)
    os.kill(int(notes("wait")[0][1]), signal.SIGTERM)
    process.send_signal(signal.SIGTERM)
    eventually(lambda: "Stopping once" in process.output)
    notes.open_gate()
    assert process.wait() == 0
    assert set(Execution.objects.values_list("status", "token", "current", "crashes")) == {
        ("queued", None, "", 0)
    }
    assert StepRecord.objects.filter(path="wait", status="completed").count() == 2000
    assert notes("last") == []


@has_a_server
def test_a_transaction_that_holds_runs_rows_for_many_leases_delays_no_other(
    worker, notes, eventually, all_complete
):
    held = start(crowds.Awaiting(), 30) + [crowds.Locking(name=str(n)).start() for n in range(25)]
    others = [*start(crowds.Awaiting(), 5), crowds.Locking(name="other").start()]
    worker(reactor={"LEASE": 2})
    eventually(lambda: len(notes("wait")) == 61)
    with transaction.atomic():
        for run in held:
            Execution.objects.select_for_update().get(id=run.id)
        notes.open_gate()
        eventually(lambda: {x for (x,) in notes("last")} == {str(run.id) for run in others})
        lapsed = Execution.objects.filter(lease_until__lt=Now() - 2)
        eventually(lambda: lapsed.count() == len(held))
    assert crowds.Quick().start().wait(30).succeeded
    all_complete()
    assert len(notes("wait")) == 61
    assert not StepRecord.objects.filter(status="interrupted").exists()


@pytest.mark.matrix_skip
def test_four_idle_workers_share_eight_slow_plain_runs(worker, ready, notes, eventually):
    ready(worker("--processes", 4, "--threads", 2), 4)
    start(crowds.Blocking(), 8)
    eventually(lambda: len(notes("wait")) == 8)
    assert sorted(Counter(pid for _, pid in notes("wait")).values()) == [2, 2, 2, 2]
    notes.open_gate()


def test_a_worker_that_has_seen_only_quick_steps_hands_slow_ones_back(
    worker, notes, eventually, all_complete
):
    start(crowds.Quick(), 200)
    worker()
    all_complete()
    start(crowds.Blocking(), 4)
    eventually(lambda: notes("wait"))
    worker("--processes", 3)
    eventually(lambda: len({pid for _, pid in notes("wait")}) == 4)
    notes.open_gate()
    all_complete()
    assert StepRecord.objects.filter(path="wait").count() == 4


def test_a_slow_plain_body_holds_up_neither_async_runs_nor_one_that_comes_to_need_a_thread(
    worker, notes, eventually
):
    mixed = crowds.Mixed().start()
    worker()
    eventually(lambda: notes("first"))
    crowds.Blocking().start()
    [(_, pid)] = eventually(lambda: notes("wait"))
    queued = crowds.Quick().start()
    assert crowds.Writing().start().wait(30).succeeded
    eventually(lambda: mixed.refresh().status == "queued")
    assert queued.refresh().execution.version == 0
    worker()
    assert mixed.wait(30).succeeded
    assert [str(mixed.id), pid] not in notes("last")
    notes.open_gate()


def test_the_elements_of_a_fan_out_overlap_within_its_concurrency(worker, notes, eventually):
    run = crowds.Overlapping(numbers=list(range(40))).start()
    worker()
    eventually(lambda: len(notes("wait")) >= 12)
    assert crowds.Quick().start().wait(30).succeeded
    assert len(notes("wait")) == 12
    notes.open_gate()
    assert run.wait(30).value == list(range(40))


@pytest.mark.matrix_skip
def test_a_rate_limit_admits_a_body_only_once_it_has_a_thread(worker, notes, all_complete):
    start(crowds.Paced(), 6)
    worker()
    all_complete()
    starts = [float(at) for (at,) in notes("call")]
    assert all(later - earlier > 0.9 for earlier, later in zip(starts, starts[2:], strict=False))


def test_async_bodies_that_share_threads_and_connections_see_only_their_own(worker, all_complete):
    accounts = [Account.objects.create(name=f"account {n}") for n in range(20)]
    places = [("de", "Europe/Berlin"), ("fr", "Europe/Paris")] * 10
    runs = []
    for account, (language, zone) in zip(accounts, places, strict=True):
        with translation.override(language), timezone.override(zone):
            runs.append(crowds.Borrowing(account=account).start())
    worker()
    all_complete()
    for run, account, (language, zone) in zip(runs, accounts, places, strict=True):
        assert dict(Run.get(run.id).results) == {
            "lazily": account.name,
            "thread": account.name,
            "cursor": 20,
            "nested": account,
            "surroundings": [language, language, zone],
            "plainly": [language, zone],
        }


def test_a_transaction_that_an_async_body_leaves_open_takes_no_others_writes_with_it(worker):
    runs = [x().start() for _ in range(4) for x in (crowds.LeavingATransaction, crowds.Writing)]
    worker()
    assert [run.wait(60).status for run in runs] == ["failed", "completed"] * 4
    assert runs[0].failure.exception_class == "TransactionManagementError"
    assert Effect.objects.names() == ["committed"] * 4


@pytest.mark.matrix_skip
def test_waiting_for_a_connection_does_not_count_against_a_timeout(worker, all_complete):
    start(crowds.SlowCall(), 20)
    process = worker()
    all_complete()
    assert "replaced" not in process.output


def test_an_async_body_that_is_stuck_in_a_sync_call_times_out(worker):
    run = crowds.StuckInACall().start()
    worker(reactor={"LEASE": 3600})
    assert run.wait(60).failure.exception_class == "TimeoutError"


@has_a_server
def test_an_async_bodys_query_is_cancelled_at_its_timeout(worker):
    run = crowds.SlowQuery().start()
    process = worker()
    assert run.wait(60).failure.exception_class == "TimeoutError"
    assert crowds.Writing().start().wait(30).succeeded
    assert "replaced" not in process.output


def test_other_runs_commits_fail_no_body_that_reads_and_then_writes(worker, notes, all_complete):
    accounts = [Account.objects.create(name=str(n)) for n in range(15)]
    for account in accounts:
        crowds.ReadingThenWriting(account=account).start()
        start(crowds.Awaiting(), 10)
    notes.open_gate()
    worker()
    all_complete()
    assert set(Account.objects.values_list("balance", flat=True)) == {2}
    assert not StepRecord.objects.exclude(status="completed").exists()


@pytest.mark.matrix_skip
def test_a_receiver_shares_its_runs_context_and_holds_up_no_other_run(worker, notes, eventually):
    crowds.Heard().start("hang")
    worker(env={"RECEIVERS": 1})
    eventually(lambda: notes("receiver"))
    runs = start(crowds.Heard(), 10)
    assert [run.wait(30).value for run in runs] == [str(run.id) for run in runs]
    notes.open_gate()


def test_large_and_odd_values_do_not_fail_their_group(worker, notes):
    large, others = crowds.Large().start(), start(crowds.Quick(), 20)
    worker()
    assert large.wait(60).results["make"] == "é\0'%s\\" * 100_000
    assert large.failure.reason.startswith("600000 ")
    assert all(run.wait(60).succeeded for run in others)


@has_a_server
def test_a_body_waits_for_a_connection_while_the_database_has_none_to_spare(
    worker, ready, notes, eventually
):
    with closing(DatabaseProxy()) as proxy:
        process = ready(worker(env={"DATABASE_URL": proxy.url}))
        assert crowds.Quick().start().wait(30).succeeded
        proxy.full = True
        run = WorkerOrder().start()
        eventually(lambda: proxy.refused > 8)
        proxy.full = False
        assert run.wait(30).succeeded
        assert not StepRecord.objects.exclude(status="completed").exists()
        assert process.terminate() == 0


@pytest.mark.matrix_skip
def test_the_projects_own_jobs_get_a_turn_during_a_backlog(worker, notes, eventually):
    start(crowds.Slowish(), 2000)
    worker()
    eventually(lambda: notes("first"))
    job = django_rq.get_queue().enqueue("operator.add", 1, 2)
    eventually(lambda: job.return_value(refresh=True) == 3, timeout=60)
    assert Execution.objects.filter(status="queued").exists()


@has_a_server
def test_bodies_that_keep_a_connection_do_not_keep_it_from_the_runs_that_they_await(
    worker, notes, eventually
):
    Account.objects.create(name="one")
    runs = start(crowds.AwaitingAChild(), 10)
    worker()
    eventually(lambda: len(notes("wait")) == 10)
    notes.open_gate()
    assert [run.wait(60).value for run in runs] == ["completed"] * 10


@pytest.mark.matrix_skip
def test_sync_calls_that_make_no_query_wait_for_no_connection(worker, notes, eventually):
    start(crowds.InASyncCall(), 90)
    worker()
    eventually(lambda: len(notes("wait")) == 90, timeout=20)
    assert crowds.Writing().start().wait(30).succeeded
    notes.open_gate()


@pytest.mark.matrix_skip
@pytest.mark.parametrize("seconds", [2.7, 3600])
def test_a_body_that_blocks_the_loop_is_the_only_one_to_time_out(
    worker, notes, eventually, seconds
):
    worker(reactor={"LEASE": 3600})
    neighbours = start(crowds.BesideABlock(), 5)
    eventually(lambda: len(notes("wait")) == 5)
    culprit = crowds.BlockingTheLoop(seconds=seconds).start()
    eventually(lambda: culprit.refresh().execution.current)
    notes.open_gate()
    assert culprit.wait(60).failure.exception_class == "TimeoutError"
    assert all(run.wait(60).succeeded for run in neighbours)


@pytest.mark.matrix_skip
def test_runs_whose_hooks_find_no_thread_are_not_claimed_over_and_over(
    worker, notes, eventually, all_complete
):
    crowds.Blocking().start()
    worker()
    eventually(lambda: notes("wait"))
    runs = start(crowds.UndonePlainly(), 10)
    handed_back = Execution.objects.filter(status="rolling_back", token=None)
    eventually(lambda: handed_back.count() == 10)
    versions = list(handed_back.order_by("id").values_list("version"))
    with pytest.raises(TimeoutError):
        runs[0].wait(1)
    assert list(handed_back.order_by("id").values_list("version")) == versions
    notes.open_gate()
    assert all(run.wait(30).failed for run in runs)


@pytest.mark.matrix_skip
def test_the_projects_own_jobs_run_while_the_process_is_full_of_runs(worker, notes, eventually):
    start(crowds.Awaiting(), 50)
    worker("--concurrency", 10)
    eventually(lambda: len(notes("wait")) == 10)
    jobs = [django_rq.get_queue().enqueue("operator.neg", n) for n in range(200)]
    eventually(lambda: jobs[-1].return_value(refresh=True) == -199)
    notes.open_gate()


@pytest.mark.matrix_skip
def test_a_process_whose_loop_is_blocked_takes_only_plain_runs(worker, notes, eventually):
    blocking = crowds.BlockingTheLoopForLong().start()
    worker()
    eventually(lambda: notes("wait"))
    with pytest.raises(TimeoutError):
        blocking.wait(1)
    awaiting = start(crowds.Writing(), 5)
    assert crowds.Quick().start().wait(30).succeeded
    assert {run.refresh().status for run in awaiting} == {"queued"}
    notes.open_gate()
    assert all(run.wait(30).succeeded for run in awaiting)


def test_other_runs_commits_fail_no_async_body_that_iterates_and_writes(worker, notes, eventually):
    Account.objects.bulk_create(Account(name=str(n)) for n in range(6))
    run = crowds.IteratingAndWriting().start()
    worker()
    eventually(lambda: notes("wait"))
    assert crowds.Quick().start().wait(30).succeeded
    notes.open_gate()
    assert run.wait(30).succeeded


@pytest.mark.matrix_skip
def test_a_neighbour_that_keeps_blocking_the_loop_does_not_put_a_timeout_off_for_ever(
    worker, notes, eventually
):
    crowds.Stuttering().start()
    stuck = crowds.StuckInACall().start()
    process = worker(reactor={"LEASE": 3600})
    eventually(lambda: "cannot interrupt a step" in process.output)
    notes.open_gate()
    assert stuck.wait(60).failure.exception_class == "TimeoutError"


@pytest.mark.matrix_skip
def test_a_propagator_that_keeps_a_connection_has_that_of_the_code_it_surrounds(worker, settings):
    settings.DJANGO_REACTOR = {"PROPAGATORS": ["tests.testapp.reactors.crowds.Label"]}
    runs = start(crowds.Labelled(), 12)
    worker()
    assert [run.wait(30).value for run in runs] == [["acme"] * 3] * 12


def test_what_one_of_the_projects_own_jobs_leaves_on_a_connection_reaches_no_run(
    worker, eventually
):
    job = django_rq.get_queue().enqueue(crowds.leave_a_transaction)
    worker()
    eventually(lambda: job.is_finished)
    assert WorkerOrder().start().wait(30).succeeded
    assert Effect.objects.names() == ["reserve", "charge", "ship"]


@pytest.mark.matrix_skip
def test_a_run_whose_source_ends_its_process_is_a_suspect_though_others_were_in_bodies(
    worker, notes, eventually
):
    neighbour = crowds.Awaiting().start()
    worker(reactor={"LEASE": 3600})
    eventually(lambda: notes("wait"))
    culprit = crowds.ExitingInASource().start()
    eventually(lambda: culprit.refresh().execution.crashes)
    notes.open_gate()
    assert (neighbour.wait(60).status, culprit.wait(60).status) == ("completed", "aborted")
