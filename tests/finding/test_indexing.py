"""What is stored with a run so that it can be found, and what that costs."""

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.functional import SimpleLazyObject
from pydantic import SecretStr

from django_reactor import DefinitionError, InputError, Reactor, Run, start_all, step
from django_reactor.client import deleting, upkeep
from django_reactor.models import Execution, ProgressReport, Subject
from django_reactor.state.rules import Objection
from django_reactor.storage.runs import leftovers
from tests.testapp.models import Account

pytestmark = pytest.mark.django_db(transaction=True)


class Plain(Reactor):
    number: int = 1

    @step
    def work(self):
        return 1


class OnAccount(Plain):
    account: Account


class Described(OnAccount):
    extra: object = None
    token: SecretStr = SecretStr("hunter2")

    class Meta:
        @staticmethod
        def about(account, extra, token):
            return [account, account.name, extra, token, f"Bearer {token.get_secret_value()}"]


def about(run):
    return [str(x) for x in Subject.objects.filter(execution_id=run.id).order_by("place")]


@pytest.mark.parametrize("launch", [Reactor.run, Reactor.start, lambda x: start_all([x])[0]])
def test_a_run_is_about_its_rows_and_texts_and_no_secret(account, launch):
    run = launch(Described(account=account, extra=[7, None, "", "nul\0"]))
    assert about(run) == [f"Account {account.pk}", "Ada@Example.com", "7", "nul\\x00"]


def test_a_row_whose_key_is_the_secret_is_left_out(account):
    session = Session.objects.create(pk="hunter2", expire_date=timezone.now())
    run = Described(account=account, extra=[session]).start()
    assert about(run) == ["Account 1006", "Ada@Example.com"]


def test_a_short_code_hides_no_number_that_has_its_digits_by_chance(account):
    run = Described(account=account, extra=["A-1006", "cvc100", 100], token="100").start()
    assert about(run) == ["Account 1006", "Ada@Example.com", "A-1006"]


def test_a_lazy_row_such_as_the_user_of_a_request_stands_for_the_row(account):
    lazy = SimpleLazyObject(lambda: account)
    run = Described(account=lazy).start()
    assert [*Run.find(about=lazy)] == [*Run.find(about=account)] == [run]


@pytest.mark.parametrize("launch", [Reactor.run, Reactor.start])
def test_it_costs_no_commit_and_a_plain_run_nothing(account, launch):
    def statements(reactor, key):
        with CaptureQueriesContext(connection) as queries:
            launch(reactor, key)
        return [query["sql"] for query in queries]

    statements(Plain(), "warm")
    plain, described = statements(Plain(), "a-1"), statements(Described(account=account), "a-1")
    assert not any("subject" in sql for sql in plain)
    assert len(described) - len(plain) == (connection.vendor != "postgresql")


def test_a_repeated_key_adds_nothing_and_pruning_leaves_nothing(account):
    first = OnAccount(account=account).run("Key")
    assert OnAccount(account=account).run("Key") == OnAccount(account=account).start("Key") == first
    assert start_all([OnAccount(account=account)], key=lambda _: "Key") == [first]
    assert set(Subject.objects.values_list("execution_id", flat=True)) == {first.id}
    assert upkeep.prune(0, dry_run=False) == 1
    assert not Subject.objects.exists()


def test_pruning_removes_what_an_older_release_left_of_a_run(account, monkeypatch):
    monkeypatch.setattr(leftovers, "PAGE_SIZE", 3)
    runs = start_all([Described(account=account) for _ in range(4)])
    ProgressReport.objects.bulk_create(ProgressReport(id=x.id, execution_id=x.id) for x in runs)
    Execution.objects.exclude(id=runs[1].id)._raw_delete(connection.alias)
    Described(account=account).run()
    assert upkeep.prune(-1, dry_run=False) == 1
    assert [x.execution_id for x in Subject.objects.all()] == [runs[1].id] * 2
    assert ProgressReport.objects.get().execution_id == runs[1].id


@pytest.mark.parametrize("extra", [{"a": 1}, True, 1.5])
def test_what_cannot_be_searched_for_is_refused(account, extra):
    with pytest.raises(InputError, match=r"Meta.about of .*Described gave a"):
        Described(account=account, extra=extra).start()
    assert not Execution.objects.exists()


@pytest.mark.parametrize(
    ("given", "message"), [(["number"], "takes a function"), (lambda work: work, "inputs only")]
)
def test_about_is_a_function_of_the_inputs(given, message):
    with pytest.raises(DefinitionError, match=message):
        type("Wrong", (Plain,), {"Meta": type("Meta", (), {"about": given})})


def test_no_run_is_offered_for_deletion_while_another_is_unindexed():
    older, run = Plain().run(), Plain().run()
    Execution.objects.filter(id=older.id).update(unindexed=True)
    assert deleting.objection(run.execution) is Objection.NOT_INDEXED
    upkeep.index_older_runs()
    assert deleting.objection(run.execution) is None
