"""Judges one saga by its terms and by what it left in the books, and only then by its status."""

from collections import Counter
from dataclasses import dataclass

from tests.chaos.terms import legs_of


@dataclass(frozen=True)
class Evidence:
    #: Counts its rows by (leg, "made" | "reversed").
    moves: Counter
    status: str | None
    #: The class of its failure.
    failure: str | None = None
    #: Who was carrying it or its units whenever one was aborted: "caller" or "worker".
    aborted_in: frozenset = frozenset()


def judge(terms, evidence):
    """Gives an outcome and None, or an anomaly and its description."""
    # A caller that dies takes its own run with it. On a worker, only the culprit may be blamed.
    rightful = {"caller"} if terms.inline else {"worker"} if terms.is_lethal else set()
    if wrong := evidence.aborted_in - rightful:
        return "wrongly aborted", f"it was aborted in a {min(wrong)}"
    if terms.is_lethal and not evidence.aborted_in:
        return "misreported", "it kills every worker, and was never aborted"
    abandoned = terms.kind == "AbandonedTransfer" and bool(evidence.aborted_in)
    was_stopped = terms.cancelled or terms.is_lethal or abandoned
    outcome, problem = _judge_moves(terms, evidence.moves, was_stopped)
    if not problem and not _is_told_truly(terms, evidence, outcome, was_stopped):
        return "misreported", f"the books say {outcome}, and its failure is {evidence.failure}"
    return outcome, problem


def balances(settled):
    """What the accounts must hold, given the terms of the sagas that stand."""
    due = Counter()
    for terms in settled:
        due[terms.payer] -= terms.amount * terms.shares
        due[terms.payee] += terms.amount * (terms.shares - (terms.refunded is not None))
    return due


def _judge_moves(terms, moves, was_stopped):
    if repeated := [move for move, count in moves.items() if count > 1]:
        return "doubled", f"{repeated} happened more than once"
    if strays := {leg for leg, _ in moves} - {*terms.legs, *terms.asides}:
        return "torn", f"{sorted(strays)} should never have happened"
    net = {leg: moves[leg, "made"] - moves[leg, "reversed"] for leg in terms.legs}
    refunded = [] if terms.refunded is None else legs_of(terms.refunded)
    stands = any(net.values())
    if stands and net != {leg: int(leg not in refunded) for leg in terms.legs}:
        return "torn", f"neither all nor nothing: {dict(moves)}"

    if stands:
        certain = [*terms.legs, *terms.asides]
    else:
        # A person or a run's deadline may stop it before any step, or between any two.
        may_stop_early = was_stopped or terms.kind == "ExpiredTransfer"
        certain = [] if may_stop_early else ["debit", *terms.asides]
    if missing := [leg for leg in certain if not moves[leg, "made"]]:
        return "lost", f"{missing} never happened"
    if not stands:
        if terms.failure or was_stopped:
            return "rolled back", None
        return "lost", "it was rolled back for no reason"
    if terms.failure or terms.cancelled or terms.is_lethal:
        return "torn", "it stands, though it was to fail or be cancelled"
    return "settled", None


def _is_told_truly(terms, evidence, outcome, was_stopped):
    if outcome == "settled":
        return evidence.status == "completed"
    if evidence.status == "failed":
        return terms.failure is not None and evidence.failure == terms.failure
    return evidence.status == "undone" and was_stopped
