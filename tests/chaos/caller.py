"""Stands for a web process: it runs, starts, approves, cancels and recovers its share of sagas."""

import time
from contextlib import suppress

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import Q

from django_reactor import InvalidState, Run, RunNotFound
from django_reactor.models import Execution
from django_reactor.storage.rescue.revocation import MAX_CRASHES
from tests.chaos.bank import reactors
from tests.chaos.bank.models import Order
from tests.chaos.terms import draw


def serve(seed, caller):
    while True:
        try:
            for order in Order.objects.filter(caller=caller, open=True).order_by("number")[:20]:
                attend = _follow_up if order.run_id else _place
                attend(order, draw(seed, order.number))
            _recover_aborted()
        except (OperationalError, InterfaceError):
            connection.close()
        time.sleep(0.05)


def _place(order, terms):
    saga = getattr(reactors, terms.kind)(terms=terms)
    unplaced = Order.objects.filter(number=order.number, run_id=None)
    if terms.inline:
        unplaced.update(run_id=saga.run(key=order.number).id, open=terms.needs_follow_up)
        return
    # No key: only sharing a transaction with the order keeps this from starting twice.
    with transaction.atomic():
        if unplaced.select_for_update().first():
            unplaced.update(run_id=saga.start().id, open=terms.needs_follow_up)


def _follow_up(order, terms):
    run = Run.get(order.run_id)
    if terms.cancelled:
        run.undo(background=not terms.inline)
    elif "approval" not in run.results:
        with suppress(RunNotFound, InvalidState):
            Run.deliver(f"order {order.number}", True, background=not terms.inline)
        return
    Order.objects.filter(number=order.number).update(open=False)


def _recover_aborted():
    """Only those that are documented to need a person. Any other must carry on by itself."""
    needs_a_person = Q(on_abort="manual") | Q(crashes__gte=MAX_CRASHES)
    for row in Execution.objects.filter(needs_a_person, status="aborted"):
        with suppress(InvalidState):
            Run.get(row.id).recover(background=bool(row.version % 2))
