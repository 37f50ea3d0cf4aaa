"""A chaos run proves nothing unless its judge notices bad books."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.chaos.audit import Evidence, balances, judge
from tests.chaos.terms import Terms

pytestmark = pytest.mark.matrix_skip


def made(*legs):
    return [(leg, "made") for leg in legs]


def reversed_(*legs):
    return [(leg, "reversed") for leg in legs]


def of_kind(kind, **changes):
    return replace(PLAIN, kind=kind, **changes)


PLAIN = Terms(number=0, kind="Transfer", payer=1, payee=41, amount=10)
DECLINED = replace(PLAIN, fails_at="credit 0")
CANCELLED = replace(PLAIN, cancelled=True)
REFUNDED = of_kind("SplitTransfer", shares=2, refunded=1)
ABANDONED = of_kind("AbandonedTransfer", launch="run")
MADE, REVERSED = made(*PLAIN.legs), reversed_(*PLAIN.legs)
COMPLETED, UNDONE = ("completed", None), ("undone", None)
TIMED_OUT, EXPIRED = ("failed", "TimeoutError"), ("failed", "DeadlineExceeded")


def outcome_of(terms, moves, told, aborted_in=()):
    outcome, problem = judge(terms, Evidence(Counter(moves), *told, frozenset(aborted_in)))
    assert (problem is None) == (outcome in ("settled", "rolled back"))
    return outcome


@pytest.mark.parametrize(
    ("terms", "moves", "told", "outcome"),
    [
        (PLAIN, MADE, COMPLETED, "settled"),
        (DECLINED, MADE[:2] + REVERSED[:2], ("failed", "Failure"), "rolled back"),
        (CANCELLED, [], UNDONE, "rolled back"),
        (of_kind("ExpiredTransfer"), [], EXPIRED, "rolled back"),
        (of_kind("HungTransfer"), MADE + REVERSED, TIMED_OUT, "rolled back"),
        (REFUNDED, made(*REFUNDED.legs) + reversed_("charge 1", "credit 1"), COMPLETED, "settled"),
        (PLAIN, [], COMPLETED, "lost"),
        (DECLINED, [], ("failed", "Failure"), "lost"),
        (PLAIN, MADE + REVERSED, TIMED_OUT, "lost"),
        (ABANDONED, MADE + REVERSED, UNDONE, "lost"),
        (of_kind("OverdueTransfer"), [], EXPIRED, "lost"),
        (of_kind("DelayedTransfer"), MADE, COMPLETED, "lost"),
        (of_kind("PolledTransfer"), MADE + made("poll 0", "poll 1"), COMPLETED, "lost"),
        (REFUNDED, MADE, COMPLETED, "lost"),
        (PLAIN, MADE + MADE[:1], COMPLETED, "doubled"),
        (CANCELLED, MADE + REVERSED + REVERSED[1:2], UNDONE, "doubled"),
        (PLAIN, MADE[:2], COMPLETED, "torn"),
        (CANCELLED, REVERSED[:1], UNDONE, "torn"),
        (CANCELLED, MADE, COMPLETED, "torn"),
        (of_kind("ParallelTransfer"), MADE + made("fee"), COMPLETED, "torn"),
        (of_kind("ExpiredTransfer"), MADE, COMPLETED, "torn"),
        (of_kind("PreapprovedTransfer"), MADE + made("approved by default"), COMPLETED, "torn"),
        (
            of_kind("HungAtomicTransfer"),
            MADE + REVERSED + made("never committed"),
            TIMED_OUT,
            "torn",
        ),
        (REFUNDED, made(*REFUNDED.legs), COMPLETED, "torn"),
        (REFUNDED, made(*REFUNDED.legs) + reversed_("charge 0", "credit 0"), COMPLETED, "torn"),
        (PLAIN, MADE, UNDONE, "misreported"),
        (DECLINED, MADE + REVERSED, TIMED_OUT, "misreported"),
        (DECLINED, MADE + REVERSED, UNDONE, "misreported"),
        (CANCELLED, [], TIMED_OUT, "misreported"),
        (of_kind("LethalTransfer"), MADE + REVERSED, UNDONE, "misreported"),
    ],
)
def test_only_books_that_match_the_terms_pass(terms, moves, told, outcome):
    assert outcome_of(terms, moves, told) == outcome


@pytest.mark.parametrize(
    ("terms", "moves", "told", "aborted_in", "outcome"),
    [
        (of_kind("LethalTransfer"), MADE + REVERSED, UNDONE, ["worker"], "rolled back"),
        (replace(PLAIN, launch="run"), MADE, COMPLETED, ["caller"], "settled"),
        (ABANDONED, [], UNDONE, ["caller"], "rolled back"),
        (PLAIN, MADE, COMPLETED, ["worker"], "wrongly aborted"),
        (PLAIN, MADE, COMPLETED, ["caller"], "wrongly aborted"),
        (ABANDONED, [], UNDONE, ["caller", "worker"], "wrongly aborted"),
        (of_kind("LockKeepingTransfer"), MADE, COMPLETED, ["worker"], "wrongly aborted"),
        (of_kind("StumblingTransfer"), MADE, COMPLETED, ["worker"], "wrongly aborted"),
        (of_kind("HungTransfer"), MADE + REVERSED, TIMED_OUT, ["worker"], "wrongly aborted"),
    ],
)
def test_an_innocent_run_is_never_aborted_even_if_it_is_recovered(
    terms, moves, told, aborted_in, outcome
):
    assert outcome_of(terms, moves, told, aborted_in) == outcome


def test_the_balances_follow_from_the_terms():
    assert balances([PLAIN, REFUNDED]) == {1: -30, 41: 20}
