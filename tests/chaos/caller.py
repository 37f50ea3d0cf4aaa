"""Stands for a web process: it runs, starts, approves, cancels and recovers its share of sagas."""

import time
from contextlib import suppress

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import OuterRef, Q, Subquery

from django_reactor import AlreadyResumed, InvalidState, Run, RunNotFound, start_all
from django_reactor.models import Execution
from django_reactor.storage.rescue.revocation import MAX_CRASHES
from tests.chaos.bank.models import Order
from tests.chaos.bank.reactors import saga_for
from tests.chaos.terms import draw

_AT_ONCE = ""


def serve(seed, caller):
    status = Subquery(Execution.objects.filter(id=OuterRef("run_id")).values("status")[:1])
    still_open = Order.objects.filter(caller=caller, awaits__isnull=False)
    ready = still_open.filter(Q(awaits=_AT_ONCE) | Q(awaits=status))
    while True:
        try:
            orders = ready.order_by("number")[:50]
            _attend({order: draw(seed, order.number, order.poison) for order in orders})
            _recover_aborted()
        except (OperationalError, InterfaceError):
            connection.close()
        time.sleep(0.2)


def _attend(orders):
    unplaced = {order: terms for order, terms in orders.items() if not order.run_id}
    if batch := {order: terms for order, terms in unplaced.items() if terms.launch == "start_all"}:
        _start(batch, start_all)
    for order, terms in orders.items():
        if order in batch:
            continue
        if order.run_id:
            _follow_up(order, terms)
        elif terms.inline:
            _note([(terms, saga_for(terms).run(key=order.number))])
        else:
            _start({order: terms}, _start_each)


def _start(orders, start):
    # No key: only sharing a transaction with the orders keeps these from starting twice.
    with transaction.atomic():
        unplaced = Order.objects.filter(number__in=[x.number for x in orders], run_id=None)
        sagas = [saga_for(orders[order]) for order in unplaced.select_for_update()]
        _note(zip([saga.terms for saga in sagas], start(sagas), strict=True))


def _start_each(sagas):
    return [saga.start(priority=saga.terms.priority) for saga in sagas]


def _note(placed):
    rows = [(run.id, _awaited_status(terms), terms.number) for terms, run in placed]
    with connection.cursor() as cursor:
        cursor.executemany("UPDATE bank_order SET run_id = %s, awaits = %s WHERE number = %s", rows)


def _awaited_status(terms):
    """At which the saga needs its caller again. None if it never does."""
    if terms.cancelled or terms.kind == "PreapprovedTransfer":
        return _AT_ONCE
    if terms.refunded is not None:
        return "completed"
    return {"ApprovedTransfer": "paused", "LethalTransfer": "aborted"}.get(terms.kind)


def _follow_up(order, terms):
    """What has been accepted once is never asked again, so that its loss would show."""
    background, row = not terms.inline, Order.objects.filter(number=order.number)
    if order.awaits:
        row.update(awaits=_AT_ONCE)  # The status moves on, even if this process dies next.
    try:
        if terms.cancelled or terms.is_lethal:
            Run.get(order.run_id).undo(background=background)
        elif terms.refunded is not None:
            Run.get(order.run_id).undo(only=_path_of_refund(terms), background=background)
        else:
            with suppress(AlreadyResumed):
                Run.deliver(f"order {order.number}", "caller", background=background)
    except (RunNotFound, InvalidState):
        return
    row.update(awaits=None)


def _path_of_refund(terms):
    paths = [f"payouts[{n}]" for n in range(terms.shares)]
    if terms.kind == "ParallelTransfer":
        paths = ["first", "second", *paths]
    return paths[terms.refunded]


def _recover_aborted():
    """Only those that are documented to need a person. Any other must carry on by itself."""
    needs_a_person = Q(on_abort="manual") | Q(crashes__gte=MAX_CRASHES)
    aborted = Execution.objects.filter(needs_a_person, status="aborted")
    for row in aborted.exclude(reactor__endswith="LethalTransfer"):
        with suppress(InvalidState):
            Run.get(row.id).recover(background=bool(row.version % 2))
