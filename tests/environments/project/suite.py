"""The project's own tests, for `manage.py test`."""

from django.db import connection
from django.test import TestCase, TransactionTestCase

from django_reactor.testing import drain
from tests.environments.project.models import Member
from tests.environments.project.reactors import Reservation
from tests.environments.project.scenarios import expect, new_basket, purchase


class Purchases:
    def setUp(self):
        assert connection.is_in_memory_db()
        Member.objects.create_user("ann")

    def test_completes_and_is_undone(self):
        run = purchase().start()
        drain()
        run.resume("approval", True)
        drain()
        expect(run, "completed")
        run.undo(background=True)
        drain()
        expect(run, "undone")

    def test_runs_in_the_caller(self):
        assert Reservation(basket=new_basket()).run().succeeded
        expect(Reservation(basket=new_basket(), fail=True).run(), "failed")

    def test_rolls_back_on_a_worker(self):
        run = purchase(decline=True).start()
        drain()
        run.resume("approval", True, background=True)
        drain()
        expect(run, "failed")


class InATransaction(Purchases, TestCase):
    pass


class Committing(Purchases, TransactionTestCase):
    pass
