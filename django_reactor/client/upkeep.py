"""What an operator does to keep the tables in order: rescue, prune, index and rekey."""

from django_reactor.models import Execution
from django_reactor.storage.db import database
from django_reactor.storage.finding import backfill
from django_reactor.storage.rescue import rescue
from django_reactor.storage.runs import leftovers, rekeying, retention


def rescue_lost_callers() -> None:
    """Abort the runs of killed callers, since a project may have no worker to do it.

    Making sure that they are gone takes about a second, once.
    """
    if Execution.objects.filter(lease_until__lt=database.Now(), in_caller=True).exists():
        rescue.sweep()


def prune(older_than: float, *, dry_run: bool) -> int:
    index_older_runs()  # Nothing goes until that is done, and a project may have no worker.
    if dry_run:
        return retention.prunable(older_than)
    # An idle prune must not read the rows of all the runs that periods keep.
    if pruned := retention.prune(older_than):
        leftovers.delete(older_than)
    return pruned


def index_older_runs() -> int:
    return sum(iter(backfill.advance, 0))


def rekey(patience: float) -> rekeying.Result:
    # A killed caller's run would otherwise count as one that may still write old secrets.
    rescue_lost_callers()
    return rekeying.rekey(patience)
