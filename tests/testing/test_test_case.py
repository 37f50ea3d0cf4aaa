"""The kit under Django's own test classes, with no Redis."""

from unittest.mock import patch

from django.test import TestCase, TransactionTestCase

from django_reactor import RateLimit, Reactor, map_each, ref, step
from django_reactor.testing import assert_rolls_back, assert_trace, drain, mock_step
from tests.testapp.models import Account


class OpenAccount(Reactor):
    name: str

    @step(atomic=True, limits=[RateLimit("accounts", "1/hour")])
    def create(self, name):
        return Account.objects.create(name=name).pk

    @create.undo
    def close(self, result):
        Account.objects.filter(pk=result).delete()


class OpenAccounts(Reactor):
    names: list[str]
    accounts = map_each(OpenAccount, over=ref("names"), item="name", fan_out=True)


def accounts():
    return list(Account.objects.order_by("pk").values())


class KitChecks:
    def test_a_sound_reactor_passes_without_a_word_to_redis(self):
        with patch("redis.connection.ConnectionPool.get_connection") as redis:
            assert_rolls_back(lambda: OpenAccounts(names=["a", "b"]), accounts)
        redis.assert_not_called()
        assert accounts() == []

    def test_an_unsound_one_is_a_test_failure(self):
        with (
            mock_step(OpenAccount, "create", action="undo"),
            self.assertRaisesMessage(
                self.failureException, "accounts[0].create: its undo is wrong"
            ),
        ):
            assert_rolls_back(lambda: OpenAccounts(names=["a", "b"]), accounts)

    def test_background_work_is_drained_mocked_and_traced(self):
        run = OpenAccounts(names=["a", "b"]).start()
        with mock_step(OpenAccounts, "accounts[1].create", raises=OSError):
            drain()
        assert_trace(run, "run:accounts[0].create run:accounts[1].create undo:accounts[0].create")


class TestInTestCase(KitChecks, TestCase):
    pass


class TestInTransactionTestCase(KitChecks, TransactionTestCase):
    pass
