"""Atomic steps, and a project's own transactions, with its models in a second database."""

from contextlib import suppress

from django.conf import settings
from django.core.management import call_command
from django.db import connections, transaction

from django_reactor import Failure, InsideTransaction, Reactor, start_all, step
from django_reactor.models import Execution
from django_reactor.testing import drain
from tests.environments.project.models import Basket, Effect, Line, Member
from tests.environments.project.scenarios import new_basket


class Writes(Reactor):
    basket: Basket
    ending: str = ""

    @step(atomic=True)
    def write(self, basket, ending):
        transaction.on_commit(lambda: 1 / 0, using="shop")
        with transaction.atomic("shop"):
            Effect.objects.get_or_create(basket=basket, name="written")
        with suppress(ZeroDivisionError), transaction.atomic("shop"):
            Effect.objects.create(basket=basket, name="taken back")
            raise ZeroDivisionError
        Basket.objects.select_for_update().get(pk=basket.pk)
        Member.objects.using("archive").create(username=f"copy {basket.pk}")
        if ending == "failure":
            raise Failure("No")
        if ending.startswith("bad key in "):
            Line.objects.using(ending.split()[-1]).create(basket_id=404)
        if ending == "open":
            transaction.atomic("shop").__enter__()
        return object() if ending == "unstorable" else None


def atomic_steps():
    for ending in ("failure", "unstorable", "open", "bad key in shop", "bad key in archive"):
        assert Writes(basket=new_basket(), ending=ending).run().failed, ending
        assert not Effect.objects.exists(), ending
        assert Member.objects.using("archive").count() == 0, ending
    assert Writes(basket=new_basket()).run().succeeded
    assert connections["unused"].connection is None
    connections.close_all()
    assert [effect.name for effect in Effect.objects.all()] == ["written"]
    assert Member.objects.using("archive").count() == 1


class Reads(Reactor):
    basket: Basket
    read = step(lambda self, basket: basket.pk)


def own_transactions():
    before = Execution.objects.count()
    with suppress(ZeroDivisionError), transaction.atomic("shop"):
        Reads(basket=new_basket()).start()
        start_all([Reads(basket=new_basket())])
        raise ZeroDivisionError
    with transaction.atomic("shop"):
        reactor = Reads(basket=new_basket())
        run = reactor.start()
        batch = start_all([reactor, reactor], key=lambda x: x.basket.pk)
        assert Execution.objects.count() == before
        with suppress(InsideTransaction):
            reactor.run()
            raise AssertionError("run() was allowed inside a transaction.")
    drain()
    assert [x.refresh().value for x in (run, *batch)] == [reactor.basket.pk] * 3
    with transaction.atomic("shop"):
        assert start_all([reactor], key=lambda x: x.basket.pk) == batch[:1]
    assert Execution.objects.count() == before + 2


def migrate():
    for alias in settings.DATABASES.keys() - {"unused"}:
        if "dummy" not in connections[alias].settings_dict["ENGINE"]:
            call_command("migrate", database=alias, run_syncdb=True, verbosity=0, skip_checks=False)
    Member.objects.create_superuser("ann")
