"""Tells whether a lapsed lease was alone in its process, so that the crash can be pinned on it."""

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

from django.db.models import Count, Max, QuerySet

from django_reactor.conf import config
from django_reactor.storage.db import tables
from django_reactor.storage.db.database import Now, write_transaction
from django_reactor.storage.queueing.leases import Lease, Pair
from django_reactor.storage.rescue.orphans import BATCH, Orphan
from django_reactor.storage.rescue.revocation import MAX_CRASHES

if TYPE_CHECKING:
    from django_reactor.models import Execution

_LAST_CHANCE = MAX_CRASHES - 1


class Company:
    def __init__(self) -> None:
        #: Leases that were to be excused, but whose rows were locked.
        self._owed_an_excuse: deque[Pair] = deque(maxlen=BATCH)

    def blame(self, owners: Mapping[Lease, str]) -> list[Orphan]:
        """For leases that are about to be rescued, each with the name of its process."""
        # A process's leases lapse a little apart. One that has taken its name keeps its own fresh.
        # A run that a step calls is that step's doing, and no company.
        neglected = tables.Execution.objects.filter(
            owner__in=set(owners.values()),
            lease_until__lt=Now() + config().lease / 2,
            in_caller=False,
        )
        tally = neglected.values_list("owner").annotate(Count("id"), Max("crashes"))
        shared = {owner: most_crashes for owner, count, most_crashes in tally if count > 1}
        if at_stake := [owner for owner, crashes in shared.items() if crashes >= _LAST_CHANCE]:
            self._excuse(neglected.filter(owner__in=at_stake, crashes=_LAST_CHANCE))
        return [
            Orphan(x, "shared" if owner in shared or x.pair in self._owed_an_excuse else "sole")
            for x, owner in owners.items()
        ]

    def _excuse(self, at_stake: "QuerySet[Execution]") -> None:
        """Take this crash off their counts ahead, since whoever is rescued last will look alone.

        That holds whichever process rescues it, and however much later.
        """
        last = dict(at_stake.order_by("-lease_until", "-id").values_list("id", "token")[:BATCH])
        with write_transaction():
            rows = at_stake.filter(id__in=last).select_for_update(skip_locked=True)
            free = set(rows.values_list("id", flat=True))
            tables.Execution.objects.filter(id__in=free).update(crashes=_LAST_CHANCE - 1)
        owed = self._owed_an_excuse
        owed.extend([pair for pair in last.items() if pair[0] not in free and pair not in owed])
