"""What each order is to do, and the judgement of what it did. Both follow from its number."""

import random
from dataclasses import dataclass

PAYERS = range(8)
_KINDS = ("Transfer", "Transfer", "FannedTransfer", "DelayedTransfer", "ApprovedTransfer")


@dataclass(frozen=True)
class Terms:
    number: int
    kind: str
    #: Whether a caller does the work, rather than leaving it to a worker.
    inline: bool
    payer: int
    shares: int
    #: Whether the first attempt at each charge fails.
    flaky: bool
    #: "completed", or "failed" at its last credit, or "undone" by a caller.
    fate: str


def draw(number):
    dice = random.Random(number)
    kind = dice.choice(_KINDS)
    return Terms(
        number=number,
        kind=kind,
        inline=kind != "DelayedTransfer" and dice.random() < 0.3,
        payer=dice.choice(PAYERS),
        shares=3 if kind == "FannedTransfer" else 1,
        flaky=dice.random() < 0.2,
        fate=dice.choices(["completed", "failed", "undone"], [7, 2, 1])[0],
    )


def fault_in(terms, status, moves):
    """`moves` counts its postings by (leg, whether it is a reversal)."""
    legs = ["debit", *(f"{x} {n}" for n in range(terms.shares) for x in ("charge", "credit"))]
    certain = ["debit", *(["notice", "receipt"] if terms.kind == "DelayedTransfer" else [])]
    if max(moves.values(), default=0) > 1:
        return "doubled"
    if status is None or (terms.fate != "undone" and not all(moves[x, False] for x in certain)):
        return "lost"
    if status != terms.fate:
        return f"wrongly {status}"
    standing = {moves[leg, False] - moves[leg, True] for leg in legs}
    return None if standing == {int(status == "completed")} else "torn"
