"""Stands for a web process: it places, approves and cancels orders. Any error ends it."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from django.db import transaction

import django_reactor
from django_reactor import Run
from tests.release.rollout import reactors
from tests.release.rollout.models import Order
from tests.release.rollout.terms import draw

THREADS = 2


def serve(orders_a_second):
    """Until SIGTERM, after which it finishes the requests in hand."""
    assert Path(django_reactor.__file__).is_relative_to(Path.cwd())
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())

    def keep_ordering(_):
        while not stopping.wait(THREADS / orders_a_second):
            _place()
            follow_up()

    print("The caller is ready.")
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(keep_ordering, range(THREADS)))


def follow_up():
    for order in Order.objects.filter(follow_up_at__lt=time.time()):
        terms, run = draw(order.id), Run.get(order.run_id)
        if terms.fate != "undone" and not run.interrupts:
            continue
        if (
            not Order.objects.filter(id=order.id)
            .exclude(follow_up_at=None)
            .update(follow_up_at=None)
        ):
            continue
        if terms.fate == "undone":
            run.undo(background=not terms.inline)
        else:
            Run.deliver(f"order {terms.number}", True, background=not terms.inline)


def _place():
    order = Order.objects.create()
    terms = draw(order.id)
    saga = getattr(reactors, terms.kind)(terms=terms)
    if terms.fate == "undone" or terms.kind == "ApprovedTransfer":
        order.follow_up_at = time.time() + reactors.WAIT
    if terms.inline:
        order.run_id = saga.run(key=order.id).id
        order.save()
    else:
        with transaction.atomic():
            order.run_id = saga.start(key=order.id).id
            order.save()
