"""Reads the bank's tables and the engine's, for the conductor and for the final report."""

from collections import Counter, defaultdict

from django.conf import settings
from django.db import connection
from django.db.models import Q, Sum

from django_reactor import Run
from django_reactor.models import Execution, Hold, StepRecord
from django_reactor.statuses import FINISHED, Status
from tests.chaos.audit import Evidence, balances, judge
from tests.chaos.bank.models import Abort, Account, GatewayEntry, Order, Posting
from tests.chaos.cluster import CALLERS
from tests.chaos.terms import PAYEES, PAYERS, draw

# A signal would miss an abort whose process died next, and the status soon moves on.
_NOTE_ABORTS = f"""
    CREATE FUNCTION note_abort() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO {Abort._meta.db_table} (run_id, in_caller)
        VALUES (coalesce(NEW.parent_id, NEW.id), NEW.in_caller);
        RETURN NULL;
    END $$;
    CREATE TRIGGER note_abort AFTER UPDATE OF status ON {Execution._meta.db_table} FOR EACH ROW
    WHEN (NEW.status = 'aborted' AND OLD.status <> 'aborted') EXECUTE FUNCTION note_abort()
"""


def open_accounts():
    Account.objects.bulk_create(Account(id=n) for n in [*PAYERS, *PAYEES])
    with connection.cursor() as cursor:
        cursor.execute(_NOTE_ABORTS)


def add_orders(numbers, poison=""):
    Order.objects.bulk_create(Order(number=n, caller=n % CALLERS, poison=poison) for n in numbers)


def backlog():
    return Order.objects.filter(awaits__isnull=False).count() + _unfinished().count()


def busy_processes():
    """The ids of those that hold a lease."""
    owners = Execution.objects.filter(lease_until__isnull=False).values_list("owner", flat=True)
    return {int(owner.split()[-1]) for owner in owners}


def cut_off_attempts():
    # An interrupt that met its deadline has that status too.
    return StepRecord.objects.filter(status="interrupted").exclude(kind="interrupt").count()


def aborts():
    return Counter(f"in a {abort.place}" for abort in Abort.objects.all())


def audit(seed):
    """Counts the outcomes, and lists each anomaly as (kind, description)."""
    outcomes, anomalies, settled = Counter(), [], []
    for order, evidence in _evidence():
        terms = draw(seed, order.number, order.poison)
        outcome, problem = judge(terms, evidence)
        outcomes[outcome] += 1
        if problem:
            text = f"run {order.run_id} is {evidence.status}; {problem}; {terms}"
            anomalies.append((outcome, text))
        elif outcome == "settled":
            settled.append(terms)
    return outcomes, [*_left_behind(), *anomalies, *_wrong_balances(balances(settled))]


def _unfinished():
    # A run stays `completed` while a worker undoes one part of it.
    is_due = Q(queue__in=list(settings.RQ_QUEUES), due_at__isnull=False)
    is_at_work = is_due | Q(lease_until__isnull=False)
    return Execution.objects.filter(Q(status__in=set(Status) - FINISHED) | is_at_work)


def _evidence():
    moves, aborted_in = defaultdict(Counter), defaultdict(set)
    for rows in (Posting.objects.all(), GatewayEntry.objects.filter(voided=False)):
        for number, leg, reversal in rows.values_list("number", "leg", "reversal"):
            moves[number][leg, "reversed" if reversal else "made"] += 1
    for abort in Abort.objects.all():
        aborted_in[abort.run_id].add(abort.place)
    statuses = dict(Execution.objects.values_list("id", "status"))
    failures = {
        row.id: Run(row.id, row).failure.exception_class
        for row in Execution.objects.filter(status="failed")
    }
    for order in Order.objects.order_by("number"):
        run_id = order.run_id
        told = statuses.get(run_id), failures.get(run_id)
        yield order, Evidence(moves[order.number], *told, frozenset(aborted_in[run_id]))


def _left_behind():
    for row in _unfinished():
        yield "stuck", f"{row.kind} {row} is {row.status}: {row.waiting_for or row.reason}"
    for hold in Hold.objects.all():
        yield "leaked", f"{hold} is still {hold.state} for run {hold.execution_id}"


def _wrong_balances(due):
    posted = dict(Posting.objects.values_list("account").annotate(Sum("amount")))
    for account in Account.objects.all():
        sums = account.balance, posted.get(account.id, 0), due[account.id]
        if len(set(sums)) > 1:
            yield "unbalanced", f"account {account.id}: held, posted and due are {sums}"
