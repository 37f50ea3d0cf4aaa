"""`Run.find`, and the runs that an older release wrote."""

from datetime import datetime

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from django_reactor import InputError, Run, start_all
from django_reactor.client import finding
from django_reactor.models import Execution, Subject
from django_reactor.storage.finding import backfill, listing
from django_reactor.testing import drain
from tests.testapp.models import Account, Widget
from tests.testapp.reactors.followed import Mailing, Statement


@pytest.fixture(params=["by ids", "by ranges"])
def either_way(request, monkeypatch):
    if request.param == "by ranges":
        monkeypatch.setattr(listing, "_FEW", 1)


def test_every_filter_narrows(account, either_way):
    first = Statement(account=account).run("Key")
    between = timezone.now()
    failed = Statement(account=account, fault="timeout").run("key")
    other = Statement(account=Account.objects.create(name="Bo")).start()

    def found(**filters):
        runs = Run.find(**filters)
        assert runs.count() == len([*runs])
        return [*runs]

    assert found() == found(reactor=Statement) == [other, failed, first]
    assert found(about=account) == found(about="ada@example.COM") == [failed, first]
    assert found(about=account, reactor="testapp.Statement", status="failed") == [failed]
    assert found(status=["queued", "completed"]) == [other, first]
    assert found(about=account, since=between) == found(key="key") == [failed]
    assert found(about=account, until=between) == found(key="Key", reactor=Statement) == [first]
    assert found(about=Widget.objects.create(id=account.id)) == found(about="1006") == []
    assert found(reactor=Mailing) == found(status=[]) == []


def test_it_is_a_lazy_sequence_with_no_query_for_each_run(
    account, either_way, monkeypatch, django_assert_num_queries
):
    runs = start_all([Statement(account=account) for _ in range(7)])[::-1]
    with django_assert_num_queries(0):
        found = Run.find(about=account)
    with django_assert_num_queries(3):
        assert [run.status for run in found] == ["queued"] * 7
    monkeypatch.setattr(finding, "_PAGE_SIZE", 3)
    assert [*found] == runs
    for part in (slice(2, 5), slice(5, 99), slice(-3, None), slice(None, None, -2), 6, -1):
        assert found[part] == runs[part]
    with pytest.raises(IndexError):
        found[7]
    assert (found.first(), Run.find(about="nobody").first()) == (runs[0], None)

    async def in_async_code():
        twin = await Run.afind(about=account)
        return [x async for x in found], await twin.afirst(), await twin.acount()

    assert async_to_sync(in_async_code)() == (runs, runs[0], 7)


@pytest.mark.parametrize(
    "wrong",
    [
        {"about": Account()},
        {"about": [1]},
        {"reactor": Account},
        {"status": "complete"},
        {"since": datetime(2027, 1, 1)},
        {"until": "yesterday"},
    ],
    ids=str,
)
def test_a_wrong_filter_is_refused_at_once(wrong):
    with pytest.raises(InputError) as refusal:
        Run.find(**wrong)
    assert refusal.value.errors.keys() == wrong.keys()


def test_an_async_reactor_is_found_and_an_async_step_does_not_pass_for_its_parent(account):
    parent = Mailing(account=account).run()
    drain()
    unit = parent.results["statement"]
    assert [*Run.find(about=account)] == [unit, parent]
    assert [*Run.find(about=account.name)] == [unit]


def as_an_older_release_wrote_them():
    Subject.objects.all().delete()
    Execution.objects.update(unindexed=True)


def test_older_runs_are_indexed_by_a_search_and_by_the_command(account, cli, monkeypatch):
    gone = Account.objects.create(name="gone")
    orphan = Statement(account=gone).run("MiXed")
    runs = [Statement(account=account).run() for _ in range(3)][::-1]
    about_gone = f"account {gone.pk}"
    gone.delete()
    as_an_older_release_wrote_them()
    monkeypatch.setattr(backfill, "PAGE_SIZE", 2)
    assert Run.find(about=account.name)[:9] == runs[:2]
    assert cli("index").text == "Indexed 2 runs."
    assert [*Run.find(about=account.name)] == runs
    for text in (about_gone, "mixed"):
        assert [x["id"] for x in cli("list", "--search", text, "--json").json] == [str(orphan.id)]


def test_workers_index_older_runs(worker, eventually):
    account = Account.objects.create(name="Ada")
    start_all([Statement(account=account) for _ in range(250)], delay=3600)
    as_an_older_release_wrote_them()
    worker(), worker()
    eventually(lambda: not backfill.is_behind())
    assert Subject.objects.count() == 500
