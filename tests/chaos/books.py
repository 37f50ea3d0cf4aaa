"""Reads the bank's tables and the engine's, for the conductor and for the final report."""

from collections import Counter, defaultdict

from django.db.models import Sum

from django_reactor.models import Execution, Hold, StepRecord
from django_reactor.statuses import FINISHED, Status
from tests.chaos.audit import judge
from tests.chaos.bank.models import Account, GatewayEntry, Order, Posting
from tests.chaos.cluster import CALLERS
from tests.chaos.terms import PAYEES, PAYERS, draw

_STATUSES = {"settled": {"completed"}, "rolled back": {"failed", "undone"}}


def open_accounts():
    Account.objects.bulk_create(Account(id=n) for n in [*PAYERS, *PAYEES])


def add_orders(numbers):
    Order.objects.bulk_create(Order(number=n, caller=n % CALLERS) for n in numbers)


def backlog():
    return Order.objects.filter(open=True).count() + _unfinished().count()


def cut_off_attempts():
    return StepRecord.objects.filter(status="interrupted").count()


def audit(seed):
    """Counts the outcomes, and lists each anomaly as (kind, description)."""
    outcomes, anomalies = Counter(), []
    moves, statuses = _moves(), dict(Execution.objects.values_list("id", "status"))
    for order in Order.objects.order_by("number"):
        terms, status = draw(seed, order.number), statuses.get(order.run_id)
        outcome, problem = judge(terms, moves[order.number])
        if not problem and status not in _STATUSES[outcome]:
            outcome, problem = "misreported", f"the books say {outcome}"
        outcomes[outcome] += 1
        if problem:
            anomalies.append((outcome, f"run {order.run_id} is {status}; {problem}; {terms}"))
    return outcomes, [*_left_behind(), *anomalies, *_lost_updates()]


def _unfinished():
    return Execution.objects.filter(status__in=set(Status) - FINISHED)


def _moves():
    moves = defaultdict(Counter)
    for rows in (Posting.objects.all(), GatewayEntry.objects.filter(voided=False)):
        for number, leg, reversal in rows.values_list("number", "leg", "reversal"):
            moves[number][leg, "reversed" if reversal else "made"] += 1
    return moves


def _left_behind():
    for row in _unfinished():
        yield "stuck", f"{row.kind} {row} is {row.status}: {row.waiting_for or row.reason}"
    for hold in Hold.objects.all():
        yield "leaked", f"{hold} is still {hold.state} for run {hold.execution_id}"


def _lost_updates():
    posted = dict(Posting.objects.values_list("account").annotate(Sum("amount")))
    for account in Account.objects.all():
        if account.balance != (total := posted.get(account.id, 0)):
            yield "unbalanced", f"account {account.id} holds {account.balance}, not {total}"
