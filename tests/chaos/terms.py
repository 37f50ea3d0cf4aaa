"""What each saga is to do. It follows from the seed alone, so the audit knows it too."""

import random
from dataclasses import dataclass

PAYERS = range(500)
#: These pay a quarter of the time, so that their locks are fought over.
_BUSY_PAYERS = PAYERS[:4]
PAYEES = range(500, 1000)
FEE = 3
POLLS = 3
#: With which a poisoned step ends its process.
CRASH_CODE = 77

#: In a hundred. The larger ones cost several times as much to run.
_KINDS = {
    "InternalTransfer": 46,
    "Transfer": 8,
    "ManualTransfer": 5,
    "AbandonedTransfer": 5,
    "AsyncTransfer": 8,
    "SplitTransfer": 2,
    "FannedTransfer": 2,
    "RepeatedTransfer": 3,
    "ParallelTransfer": 3,
    "DelayedTransfer": 2,
    "PolledTransfer": 3,
    "ApprovedTransfer": 2,
    "PreapprovedTransfer": 3,
    "UnansweredTransfer": 3,
    "OverdueTransfer": 2,
    "ExpiredTransfer": 3,
}
#: The fewest and the most, where there are several.
_SHARES = {
    "SplitTransfer": (2, 4),
    "FannedTransfer": (2, 4),
    "RepeatedTransfer": (2, 3),
    "ParallelTransfer": (3, 4),
    "OverdueTransfer": (2, 2),
}
HANGING = ("HungTransfer", "HungBranchTransfer", "HungAsyncTransfer", "LoopBlockingTransfer")
#: The kinds that cannot succeed, with the class of their failure.
_DOOMED = {
    **dict.fromkeys(("OverdueTransfer", "ExpiredTransfer"), "DeadlineExceeded"),
    **dict.fromkeys((*HANGING, "HungAtomicTransfer", "SpinningTransfer"), "TimeoutError"),
}
_ASIDES = {
    "DelayedTransfer": ["notice", "receipt"],
    "PolledTransfer": [f"poll {n}" for n in range(POLLS)],
    "ApprovedTransfer": ["approved by caller"],
    "PreapprovedTransfer": ["approved by caller"],
    "UnansweredTransfer": ["approved by default"],
}


@dataclass(frozen=True)
class Terms:
    number: int
    kind: str
    payer: int
    payee: int
    #: The amount of each share.
    amount: int
    shares: int = 1
    #: "run" in a caller, "start" or "start_all".
    launch: str = "start"
    #: For "start". None leaves it to the reactor.
    priority: int | None = None
    #: Whether the first attempt to charge fails after the gateway took the money.
    flaky: bool = False
    #: The leg that fails for good, after doing its work.
    fails_at: str | None = None
    cancelled: bool = False
    #: The share that is undone alone, once the transfer has completed.
    refunded: int | None = None

    @property
    def inline(self):
        return self.launch == "run"

    @property
    def is_poisoned(self):
        return self.kind not in _KINDS

    @property
    def is_lethal(self):
        return self.kind == "LethalTransfer"

    @property
    def failure(self):
        """The class of the failure that it comes to, if nobody stops it first."""
        return "Failure" if self.fails_at else _DOOMED.get(self.kind)

    @property
    def legs(self):
        """Each movement of money in a transfer that went through."""
        if self.kind == "InternalTransfer":
            return ["debit", "credit 0"]
        extras = ["fee", "bonus"] if self.kind == "ParallelTransfer" else []
        return ["debit", *extras, *(leg for n in range(self.shares) for leg in legs_of(n))]

    @property
    def asides(self):
        """What it posts between the debit and the shares, and never takes back."""
        return _ASIDES.get(self.kind, [])


def legs_of(share):
    return [f"charge {share}", f"credit {share}"]


def draw(seed, number, poison=""):
    """`poison` is the kind that a fault has asked for."""
    dice = random.Random(f"{seed}:{number}")
    payers = _BUSY_PAYERS if dice.random() < 0.25 else PAYERS
    parties = dice.choice(payers), dice.choice(PAYEES), dice.randint(1, 999)
    if poison:
        return Terms(number, poison, *parties, priority=50)
    [kind] = dice.choices(list(_KINDS), list(_KINDS.values()))
    shares = dice.randint(*_SHARES.get(kind, (1, 1)))
    may_succeed = kind not in _DOOMED
    declined, cancelled = may_succeed and dice.random() < 0.15, dice.random() < 0.05
    refunded = may_succeed and shares > 1 and not (declined or cancelled) and dice.random() < 0.3
    weak_leg = dice.choice(legs_of(dice.randrange(shares)))
    if kind == "InternalTransfer":
        # It takes no lock, so it must keep off the accounts that rely on one.
        parties, weak_leg = (dice.choice(PAYEES), *parties[1:]), "credit 0"
    return Terms(
        number,
        kind,
        *parties,
        shares=shares,
        launch=dice.choice(["run", "start", "start", *["start_all"] * 7]),
        priority=dice.choice([None, None, -10, 10]),
        flaky=dice.random() < 0.1,
        fails_at=weak_leg if declined else None,
        cancelled=cancelled,
        refunded=dice.randrange(shares) if refunded else None,
    )
