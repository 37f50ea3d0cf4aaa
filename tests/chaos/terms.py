"""What each saga is to do. It follows from the seed alone, so the audit knows it too."""

import random
from dataclasses import dataclass

PAYERS = range(20)
PAYEES = range(20, 40)
_KINDS = {
    "Transfer": 30,
    "ManualTransfer": 15,
    "AbandonedTransfer": 15,
    "SplitTransfer": 10,
    "FannedTransfer": 10,
    "DelayedTransfer": 10,
    "ApprovedTransfer": 10,
}


@dataclass(frozen=True)
class Terms:
    number: int
    kind: str
    #: Whether a caller runs it, rather than starting it on a worker.
    inline: bool
    payer: int
    payee: int
    #: The amount of each share.
    amount: int
    shares: int
    #: Whether the first attempt to charge fails after the gateway took the money.
    flaky: bool
    #: The leg that fails for good, after doing its work.
    fails_at: str | None
    cancelled: bool

    @property
    def needs_follow_up(self):
        return self.cancelled or self.kind == "ApprovedTransfer"

    @property
    def legs(self):
        """Each movement of money in a transfer that went through."""
        return ["debit", *(f"{x} {n}" for n in range(self.shares) for x in ("charge", "credit"))]


def draw(seed, number):
    dice = random.Random(f"{seed}:{number}")
    [kind] = dice.choices(list(_KINDS), list(_KINDS.values()))
    shares = dice.randint(2, 4) if kind in ("SplitTransfer", "FannedTransfer") else 1
    weak_leg = f"{dice.choice(['charge', 'credit'])} {dice.randrange(shares)}"
    return Terms(
        number=number,
        kind=kind,
        inline=dice.random() < 0.4,
        payer=dice.choice(PAYERS),
        payee=dice.choice(PAYEES),
        amount=dice.randint(1, 999),
        shares=shares,
        flaky=dice.random() < 0.1,
        fails_at=weak_leg if dice.random() < 0.2 else None,
        cancelled=dice.random() < 0.1,
    )
