"""Which failures are logged as bugs, how often, and with what."""

import logging
import time
import traceback
from datetime import timedelta

import django
import pytest
from django.utils.log import AdminEmailHandler
from pydantic import SecretStr, field_validator

from django_reactor import (
    Failure,
    Halt,
    Lock,
    Reactor,
    async_step,
    compose,
    interrupt,
    map_each,
    step,
)
from django_reactor.models import Execution
from django_reactor.testing import drain, mock_step
from tests.observability.buggy import (
    Buggy,
    BuggyDispatcher,
    BuggyElement,
    BuggyFanOut,
    BuggyMap,
    BuggyNest,
    secret_forms,
)

pytestmark = [pytest.mark.django_db, pytest.mark.matrix_skip]

ADMIN = "ops@example.com" if django.VERSION >= (6,) else ("", "ops@example.com")


@pytest.fixture
def bugs(caplog):
    """The place and class of each one so far."""
    return lambda: [(r.path, r.exc_info[0]) for r in caplog.records if r.exc_info]


@pytest.fixture
def handle():
    logger, added = logging.getLogger("django_reactor"), []
    yield lambda handler: added.append(handler) or logger.addHandler(handler)
    for handler in added:
        logger.removeHandler(handler)


def test_a_bugs_traceback_begins_in_the_step(caplog):
    Buggy(how="bug").run()
    [record] = caplog.records
    assert traceback.extract_tb(record.exc_info[2])[0].name == "charge"


def test_a_bug_is_one_error_after_its_last_attempt(caplog):
    run = Buggy(how="bug").run()
    [record] = caplog.records
    assert (record.name, record.levelname) == ("django_reactor", "ERROR")
    assert record.getMessage() == f"{run.reactor} {run.id}: charge raised KeyError"
    assert (record.run_id, record.path, record.exc_info[0]) == (str(run.id), "charge", KeyError)
    printed = "".join(traceback.format_exception(*record.exc_info))
    assert "raise error from group" in printed
    assert [form for form in secret_forms() if form in printed + caplog.text] == []
    assert secret_forms()[0] in str(run.failure.exception)


@pytest.mark.parametrize("how", ["refuse", "flake"])
def test_a_failure_is_none_and_nor_is_an_attempt_that_is_retried(caplog, how):
    Buggy(how=how).run()
    assert caplog.records == []


@pytest.mark.parametrize("error", [Halt(), ExceptionGroup("", [Failure("a"), Failure("b")])])
def test_nor_is_a_halt_or_a_group_of_failures(caplog, error):
    with mock_step(Buggy, "log_in", raises=error):
        assert not Buggy(how="bug").run().succeeded
    assert caplog.records == []


def test_hooks_are_reported_each_once(bugs):
    class Hooked(Reactor):
        first = step(lambda self: None)
        second = step(lambda self: Failure("no"))

        @first.undo
        def release(self):
            return 1 / 0

        @second.compensate
        def void(self):
            return [].pop()

    Hooked().run()
    assert bugs() == [("second", IndexError), ("first", ZeroDivisionError)]


@pytest.mark.parametrize(
    "options",
    [
        {"over": lambda: {}["items"]},
        {"over": lambda: range(0), "collect": lambda results: {}["sum"]},
    ],
    ids=["source", "collect"],
)
def test_so_are_a_source_and_a_collect(bugs, options):
    class Mapping(Reactor):
        all = map_each(BuggyElement, item="number", **options)

    Mapping().run()
    assert bugs() == [("all", KeyError)]


def test_so_are_a_validator_and_invalid_items(bugs):
    class Checked(Reactor):
        number: int

        @field_validator("number")
        @classmethod
        def known(cls, number):
            return {}[number]

    class Checking(Reactor):
        all = map_each(Checked, over=lambda: [1, "x", 2, "y"], item="number", fail_fast=False)

    Checking().run()
    assert [(path, kind.__name__) for path, kind in bugs()] == [
        ("all[0]", "KeyError"),
        ("all[1]", "InputError"),
    ]


def test_a_timeout_shows_where_the_body_was(caplog, bugs):
    class Slow(Reactor):
        @step(timeout=0.05)
        def hang(self):
            time.sleep(600)

    Slow().run()
    assert bugs() == [("hang", TimeoutError)]
    assert "time.sleep(600)" in caplog.text


def test_a_wait_that_runs_out_is_no_bug(caplog):
    class Unanswered(Reactor):
        approval = interrupt(timeout=timedelta(days=1))

    class Second(Reactor):
        work = step(lambda self: None, limits=[Lock("one", wait=0)])

    class First(Reactor):
        work = step(lambda self: Second().run().failure.exception_class, limits=[Lock("one")])

    run = Unanswered().run()
    drain(advance=timedelta(days=2))
    assert run.refresh().failure.exception_class == "TimeoutError"
    assert First().run().value == "LimitTimeout"
    assert caplog.records == []


def test_a_deadlock_is_one(bugs):
    class Stuck(Reactor):
        unit = async_step(lambda self: None, limits=[Lock("one")])
        read = step(lambda self, unit: unit.value)

        class Meta:
            limits = [Lock("one")]

    Stuck().start()
    drain()
    assert [path for path, _ in bugs()] == ["read"]


def test_a_bug_is_not_reported_again_by_a_parent_or_a_units_reader(bugs):
    class Reader(Reactor):
        @async_step
        def unit(self):
            return 1 / 0

        @step
        def read(self, unit):
            return unit.value

    class Parent(Reactor):
        child = compose(Reader)

    run = Parent().start()
    drain()
    assert run.refresh().failed
    assert bugs() == [("unit", ZeroDivisionError)]


@pytest.mark.parametrize(
    "reactor",
    [BuggyMap(size=300), BuggyFanOut(size=300), BuggyNest(sizes=[10] * 10)],
    ids=["inline", "fan-out", "nested"],
)
def test_a_map_reports_each_bug_once_in_each_run(bugs, reactor):
    for _ in range(2):
        reactor.start()
        drain()
    assert [kind for _, kind in bugs()] == [KeyError, ZeroDivisionError] * 2


def test_and_so_do_the_units_that_its_elements_dispatch(bugs):
    BuggyDispatcher(numbers=list(range(20))).run()
    drain()
    assert bugs() == [("mail", KeyError)]


def test_a_map_that_goes_on_failing_says_so_again(bugs, monkeypatch):
    monkeypatch.setattr("django_reactor.observability.bugs._REMEMBERED_FOR", 0)
    BuggyMap(size=3).run()
    assert len(bugs()) == 3


def test_admins_get_one_mail_with_the_traceback_and_no_secret(settings, mailoutbox, handle):
    settings.ADMINS = [ADMIN]
    handler = AdminEmailHandler(include_html=True)
    handler.setLevel(logging.ERROR)
    handle(handler)
    for how in ("refuse", "flake", "bug"):
        Buggy(how=how).run()
    [mail] = mailoutbox
    [(page, _)] = mail.alternatives
    assert mail.subject.endswith("charge raised KeyError")
    assert "raise error from group" in mail.body
    assert [form for form in secret_forms() if form in mail.body + page] == []


def test_a_secret_in_the_source_is_masked_there(settings, mailoutbox, handle, caplog):
    class Careless(Reactor):
        key: SecretStr = SecretStr("written-out")

        @step
        def pay(self, key):
            return {}["written-out"]

    settings.ADMINS = [ADMIN]
    handle(AdminEmailHandler(include_html=True))
    Careless().run()
    [mail] = mailoutbox
    for text in (mail.body, mail.alternatives[0][0], caplog.text):
        assert "return {}[" in text
        assert "written-out" not in text


def test_a_handler_that_raises_changes_nothing_and_shows_no_secret(handle):
    printed = []

    class Broken(logging.Handler):
        def emit(self, record):
            printed.append(self.format(record))
            raise ConnectionRefusedError

    handle(Broken())
    assert Buggy(how="bug").run().failure.exception_class == "KeyError"
    assert "A listener failed" in printed[-1]
    assert [form for form in secret_forms() if form in str(printed)] == []


def test_an_aborted_run_stores_no_secret_that_was_read_from_a_result():
    with pytest.raises(SystemExit):
        Buggy(how="exit").run()
    stored = Execution.objects.get().termination
    assert "Enough of **********." in stored
    assert [form for form in secret_forms() if form in stored] == []
