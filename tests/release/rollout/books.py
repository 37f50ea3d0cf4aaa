"""Reads the ledger and the journal once the load is over."""

from collections import Counter, defaultdict

from django.db.models import Q

from django_reactor.models import Execution, Hold, StepRecord
from django_reactor.statuses import FINISHED, Status
from tests.release.rollout.models import Account, Order, Posting
from tests.release.rollout.terms import draw, fault_in


def unfinished():
    return Execution.objects.filter(status__in=set(Status) - FINISHED)


def is_settled():
    return not unfinished().exists() and not Order.objects.exclude(follow_up_at=None).exists()


def carriers():
    """Counts the orders by the releases that posted for them, first and last."""
    releases = defaultdict(list)
    for number, release in Posting.objects.order_by("id").values_list("number", "release"):
        releases[number].append(release)
    return Counter(f"{names[0]} to {names[-1]}" for names in releases.values())


def faults():
    return [*_in_the_ledger(), *_in_the_journal()]


def _in_the_ledger():
    moves, balances = defaultdict(Counter), Counter()
    for number, leg, reversal in Posting.objects.values_list("number", "leg", "reversal"):
        moves[number][leg, reversal] += 1
        if leg == "debit":
            balances[draw(number).payer] += 1 if reversal else -1
    ids = list(Order.objects.exclude(run_id=None).values_list("run_id", flat=True))
    statuses = dict(Execution.objects.filter(id__in=ids).values_list("id", "status"))
    for order in Order.objects.all():
        terms = draw(order.id)
        if fault := fault_in(terms, statuses.get(order.run_id), moves[order.id]):
            yield f"{fault}: run {order.run_id}, {terms}, {dict(moves[order.id])}"
    for account in Account.objects.all():
        if account.balance != balances[account.id]:
            yield f"unbalanced: account {account.id} has {account.balance}"


def _in_the_journal():
    for row in unfinished():
        yield f"stuck: {row.kind} {row} is {row.status}: {row.waiting_for or row.reason}"
    for row in Execution.objects.filter(Q(rollback_failed=True) | ~Q(termination="")):
        yield f"cut off, or left with a failed hook: {row} {row.termination}"
    for record in StepRecord.objects.filter(status="interrupted"):
        yield f"cut off: {record} of run {record.execution_id}"
    for hold in Hold.objects.all():
        yield f"leaked: {hold} is {hold.state} for run {hold.execution_id}"
