import asyncio
import json
import os
import signal
import sys

from django.tasks import task
from django.tasks.signals import task_finished

from django_reactor import Halt
from tests.testapp.models import Effect


@task
def add(first, second=0):
    return first + second


@task
def echo(value):
    return value


@task
def note(name):
    Effect.objects.record(name)


@task(takes_context=True)
async def count_later(context):
    await asyncio.sleep(0)
    return context.attempt, await Effect.objects.filter(name="nothing").acount()


class Unprintable(Exception):
    def __str__(self):
        return self.missing


@task
def go_wrong(how):
    if how == "exit":
        sys.exit(3)
    if how == "cancel":
        raise asyncio.CancelledError
    if how == "be unprintable":
        raise Unprintable
    if how == "halt":
        raise Halt
    return json.loads("{") if how == "raise" else object()


@task(takes_context=True)
def introspect(context):
    mine = context.task_result
    stored = introspect.get_result(mine.id)
    return mine.id, context.attempt, mine.status.value, stored.status.value, stored.attempts


@task(takes_context=True)
def die_once(context):
    if context.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return context.attempt


def undecorated():
    """A worker could not tell this from any other function."""


def note_the_end(task_result, **details):
    Effect.objects.record(f"{task_result.task.name} {task_result.status}")


if "TEST_DATABASE_NAME" in os.environ:
    task_finished.connect(note_the_end)
