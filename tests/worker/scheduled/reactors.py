"""EVERY in the environment stands for the version of the code."""

import os
import threading

from django_reactor import Every, Reactor, step


def stamped(at):
    return {"at": at.timestamp()}


class Ticking(Reactor):
    at: float

    note = step(lambda self, at: at)

    class Meta:
        schedules = (Every(float(os.environ["EVERY"]), inputs=stamped, overlap=True),)


if os.environ.get("TROUBLED"):

    class Troubled(Ticking):
        class Meta:
            schedules = (
                Every(0.25, inputs=lambda at: threading.Event().wait()),
                Every(0.25, inputs=lambda at: 1 / 0),
                Every(0.25, inputs=stamped, overlap=True),
            )
