"""What a page says of a run is what happened to it."""

from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Annotated, Literal

import pytest
from django.db.models import F
from pydantic import Field, SecretStr

from django_reactor import Failure, Halt, Reactor, compose, interrupt, map_each, step
from django_reactor.inspection import input_fields
from django_reactor.inspection.report import Report
from django_reactor.models import ElementOutcome, Execution, Map, StepRecord
from django_reactor.testing import drain
from tests.admin.visiting import text_of, url
from tests.inspection.runs import aborted, mend, with_failed_hook
from tests.support.costs import captured_queries
from tests.testapp.reactors.admin_sagas import Consignment, Courier, Dispatcher, Echo, Gate, Parcel


@pytest.fixture
def read(admin_client):
    return lambda *page, **query: text_of(admin_client.get(url(*page), query))


class Mail(Reactor):
    to: object = None

    @step
    def send(self, to):
        if to == "nobody":
            raise Failure("It bounced.", data={"smtp": 550})


class Branch(Reactor):
    people: list[str]

    mails = map_each(Mail, over=lambda people: people, item="to", fail_fast=False)


def test_work_that_no_hook_undid_is_not_called_undone(read):
    class Launch(Reactor):
        one = compose(Mail)
        many = map_each(Mail, over=["a", "b"], item="to")
        parcels = map_each(Parcel, over=[1], item="number")

    run = Launch().run().undo()
    text = read("change", run.id)
    assert "one compose kept, no undo" in text
    assert "many map \xd7 2 kept, no undo All 2 elements 2 kept, no undo" in text
    assert "parcels map \xd7 1 undone 1 element 1 undone" in text
    element = ElementOutcome.objects.get(map__path="many", index=1)
    assert "many[1] kept, no undo" in read("element", element.id)
    assert "[1] kept, no undo" in read("map", element.map_id, status="no_undo")


def test_a_halted_or_undone_run_names_the_crash_that_stopped_it(read):
    for run in (aborted().halt("Later"), aborted().undo(), aborted().halt().undo()):
        assert "Its process ended at send[1].label" in read("change", run.id)
        assert "SystemExit at send[1].label" in read("backtrace", run.id)


@pytest.mark.parametrize("between_steps", [False, True])
def test_a_crash_that_a_run_outlived_is_not_its_cause(read, between_steps):
    class Halting(Reactor):
        book = step(lambda self: Halt("Enough"))

    run = aborted(Courier(faults={"run:book": "exit"}))
    crash = run.execution.termination
    mend()
    runs = [run.recover().undo(), Halting().run()]
    # As a worker's rescue leaves it, and as 0.1.0's recover() did.
    Execution.objects.update(termination=crash.replace('"book"', '""') if between_steps else crash)
    for page in (read("changelist"), *(read("change", x.id) for x in runs)):
        assert "Its process ended" not in page
    assert "SystemExit" not in read("changelist")


def test_a_page_is_live_for_as_long_as_anything_on_it_may_change(admin_client):
    def is_live(run):
        return "data-live" in admin_client.get(url("change", run.id)).text

    paused, parent = Gate().run(), Dispatcher().run()
    assert (is_live(paused), is_live(parent), is_live(aborted())) == (True, True, True)
    drain()
    assert not is_live(parent)


def failing_with(raise_it):
    class Failing(Reactor):
        key: SecretStr = SecretStr("sk_live_123")
        work = step(lambda self, key: raise_it(key.get_secret_value()))

    return Failing().run()


def test_a_cause_that_was_never_raised_keeps_its_message_but_no_secret(read):
    def fail(secret):
        raise Failure("x") from KeyError(f"sku {secret}")

    run = failing_with(fail)
    assert "Root cause: KeyError: 'sku **********'" in read("change", run.id)
    assert "KeyError: 'sku **********' Failure: x" in read("backtrace", run.id)
    assert "sk_live" not in run.execution.failure


@pytest.mark.parametrize(("links", "depth"), [(3, 80), (60, 3)])
def test_a_deep_chain_keeps_the_line_of_its_root_cause(read, links, depth):
    def descend(left, links):
        if left:
            return descend(left - 1, links)
        if not links:
            return {}["the root"]
        try:
            descend(depth, links - 1)
        except Exception as error:
            raise ValueError(f"layer {links}") from error

    run = failing_with(lambda _: descend(depth, links))
    text = read("backtrace", run.id)
    assert 'return {}["the root"] ValueError: layer 1 ' in text
    assert f"ValueError: layer {links}" in text
    assert len(run.failure.backtrace) <= 100


class Region(Enum):
    WEST, EAST = "eu.west", "eu.east"


@pytest.mark.parametrize(
    ("annotation", "name"),
    [
        (Literal["eu.west", 1.5], "Literal['eu.west', 1.5]"),
        (Annotated[int, Field(ge=0, le=9)] | None, "int (≥ 0, ≤ 9) | None"),
        (list[Region], "list[Region ('eu.west', 'eu.east')]"),
        (Literal[Region.WEST], "Literal['eu.west']"),
        (dict[str, tuple[datetime, ...]], "dict[str, tuple[datetime, ...]]"),
        (Annotated[SecretStr, Field(examples=["sk_x"])], "SecretStr"),
    ],
)
def test_types_read_as_they_were_declared(annotation, name):
    assert input_fields.type_name(annotation) == name


def test_failures_in_inner_maps_show_in_the_outer_one_with_their_data(read):
    class Campaign(Reactor):
        branches = map_each(Branch, over=[["ann"], ["nobody", "nobody"]], item="people")

    run = Campaign().run()
    assert "2 succeeded 1 with failures inside" in read("change", run.id)
    text = read("map", Map.objects.get(path="branches").id, status="failed_inside")
    assert ("2 elements inside it failed" in text, "[0]" in text) == (True, False)
    failed = ElementOutcome.objects.filter(status="failed").first()
    assert "It bounced. smtp550" in read("element", failed.id)
    assert "It bounced. smtp550" in read("map", failed.map_id)


def test_a_long_item_can_be_opened(admin_client, read):
    class Long(Reactor):
        mails = map_each(Mail, over=[[*range(50), "x" * 3000 + "END"]], item="to")

    Long().run()
    element = ElementOutcome.objects.get()
    link = f'href="{url("element", element.id)}?full=1">… 31 more'
    assert link in admin_client.get(url("map", element.map_id)).text
    assert "xEND" in read("element", element.id, full=1)


@pytest.mark.parametrize(("fan_out", "count"), [(True, 2), (False, 1)])
def test_paused_elements_are_counted_as_paused(read, fan_out, count):
    class Asking(Reactor):
        number: int
        answer = interrupt(timeout=3600)

    class Survey(Reactor):
        answers = map_each(Asking, over=[1, 2], item="number", fan_out=fan_out)

    run = Survey().start()
    drain(until=1)
    assert f"All 2 elements {count} paused" in read("change", run.id)
    assert "[0] paused" in read("map", Map.objects.get().id, status="paused")
    assert "No elements match" in read("map", Map.objects.get().id, status="running")


def test_a_row_with_a_failed_rollback_names_the_hook(read):
    Consignment(faults={"run:bill": "Declined", "undo:reserve": "No refund"}).run()
    Consignment(faults={"undo:pack.wrap": "No paper"}).run().undo(only="pack")
    text = read("changelist", rollback="failed")
    assert ("undo reserveNo refund" in text, "undo pack.wrapNo paper" in text) == (True, True)
    assert "Declined" not in text


def test_rows_that_need_their_records_share_their_queries(read):
    def queries():
        with_failed_hook()
        aborted().undo()
        with captured_queries() as captured:
            read("changelist")
        return len(captured)

    assert queries() == queries()


def test_a_duration_leaves_out_the_days_before_an_undo(db):
    run, days = Courier().run(), timedelta(days=3)
    Execution.objects.update(created_at=F("created_at") - days)
    StepRecord.objects.update(
        started_at=F("started_at") - days, finished_at=F("finished_at") - days
    )
    assert 0 <= Report(run.undo().execution).duration < 3600


def test_every_time_is_in_the_sites_zone(admin_client, read, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    run = Echo().start(delay=60)
    moment = datetime(2100, 1, 1, tzinfo=UTC)
    Execution.objects.update(created_at=moment.replace(year=2020), due_at=moment.timestamp())
    assert 'title="2020-01-01 09:00:00+09:00"' in admin_client.get(url("changelist")).text
    assert "until 2100-01-01 09:00:00+09:00" in read("change", run.id)
