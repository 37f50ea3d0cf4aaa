"""Reactors with priorities and keys, which log whose turn it was."""

import time

from django_reactor import Reactor, map_each, ref, sleep, step
from tests.testapp.models import Effect


class QueuedBill(Reactor):
    class Meta:
        fair_by = ref("tenant")

    tenant: str | None = None
    seconds: float = 0

    @step
    def bill(self, tenant, seconds):
        Effect.objects.record(tenant or "nobody")
        time.sleep(seconds)


class QueuedReminder(Reactor):
    class Meta:
        fair_by = ref("tenant")

    tenant: str

    nap = sleep(3600)

    @step
    def remind(self, tenant):
        Effect.objects.record(tenant)


class QueuedNight(Reactor):
    class Meta:
        fair_by = ref("tenant")

    tenant: str
    lengths: list[float]

    bills = map_each(QueuedBill, over=ref("lengths"), item="seconds", fan_out=True)


class QueuedPing(Reactor):
    class Meta:
        fair_by = ref("tenant")

    tenant: str

    @step
    async def ping(self): ...
