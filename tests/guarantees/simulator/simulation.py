"""Plays the caller, the workers and the people around one case, in one thread.

Between any two transactions of a process, and during any body, other jobs may run. The case's seed
decides when, so a failing case fails again.
"""

import math
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import Q
from django.test import override_settings
from greenlet import greenlet

from django_reactor import CodeMismatch, InvalidState, Run, models, notifiers
from django_reactor.definition import registry
from django_reactor.engine.execute import execute_on_worker
from django_reactor.engine.executors import pacing
from django_reactor.engine.limits import patrol
from django_reactor.engine.parallel import turns
from django_reactor.models import Execution, Interrupt, StepRecord
from django_reactor.notifiers.polling import PollingNotifier
from django_reactor.storage.db.database import Now
from django_reactor.storage.queueing import claims
from django_reactor.storage.rescue import rescue
from django_reactor.testing import fast_forward
from tests.guarantees.simulator.building import INTERRUPT_TIMEOUT, RETRY_DELAY, World
from tests.guarantees.simulator.crews import crew_in
from tests.guarantees.simulator.crowd import Crowd
from tests.guarantees.simulator.deploys import deployed
from tests.guarantees.simulator.wire import Interrupted, Killed, Wire
from tests.testapp.models import Effect

_TABLES = ("Execution", "StepRecord", "Map", "ElementOutcome", "Interrupt", "Hold", "HoldKey")
_MAX_DEPTH, _MAX_JOBS, _REVIEWS_BEFORE_EXPIRY = 3, 3000, 3
_CALLER = "caller"


class Stuck(SystemExit):
    """Nothing can go on. It ends the process, so that the engine lets it through."""


class _Notifier(PollingNotifier):
    """Sends nothing, and gives a waiting caller's time to the simulation."""

    def __init__(self, wait):
        super().__init__()
        self._listener = SimpleNamespace(wait=wait)

    def listener(self, run_id):
        return self._listener


class Simulation:
    def __init__(self, case, fault=None, concurrent=None, takes_turns=None, deploy=None):
        """Unless told, the seed says if workers carry many at once, and if siblings overlap."""
        self.case, self.random = case, Random(case.seed)
        self.wire = Wire(fault, self.pause)
        self.world = World(case, self)
        self.run_id = None
        self.concurrent = Random(case.seed + 1).random() < 0.5 if concurrent is None else concurrent
        self.takes_turns = case.seed % 4 == 3 if takes_turns is None else takes_turns
        #: The id of the newest record at each `recover()`.
        self.recoveries = []
        #: How many commits each group held.
        self.groups = []
        #: The runs that were aborted, and the request if it was accepted.
        self.aborted, self.accepted = set(), None
        self._overtaking = self.random.choice([0, 0.05, 0.3])
        self._request, self._pauses, self._jobs = case.request, 0, 0
        self._deploy, self._is_deployed = deploy, False
        #: The plans that the deploy brought, and how often the patrol went round in each era.
        self._new_code, self._reviews = {}, Counter()
        #: Who is in the middle of something, innermost last: a worker's executions, or a caller.
        self._processes = []

    @property
    def in_caller(self):
        return _CALLER in self._processes[-1][0]

    @contextmanager
    def staged(self):
        with transaction.atomic(), connection.cursor() as cursor:
            for model in (Effect, *(getattr(models, name) for name in _TABLES)):
                cursor.execute(f"DELETE FROM {model._meta.db_table}")
        with ExitStack() as stack:
            for manager in (
                # No lease lapses by itself, however slow the machine.
                override_settings(
                    DJANGO_REACTOR={"LEASE": 3600, "ASYNC_WAIT": 3600, "DEPLOY_GRACE": 0}
                ),
                patch.dict(registry._plans),
                notifiers.replaced(_Notifier(self._while_caller_waits)),
                patch.object(rescue, "beat_interval", lambda: 0),
                patch.multiple(pacing, TURN_SECONDS=0, BATCH_SECONDS=0),
                # Elements are taken to be slow, whatever the machine.
                patch.object(pacing.Pace, "_body_seconds", math.inf),
                patch.object(turns, "crew_for", partial(crew_in, self)),
                self.wire.installed(),
            ):
                stack.enter_context(manager)
            try:
                yield self
            except Stuck as stuck:
                raise AssertionError(stuck) from None

    def launch(self):
        reactor = self._build(self.case.plan)(item="")
        # Like a client that got no answer, it asks again with the same key.
        while not Execution.objects.exists():
            self._call(partial(reactor.start if self.case.background else reactor.run, "once"))
        self.run_id = Execution.objects.get(kind="run").id
        self._settle()

    def deploy(self):
        if not self._is_deployed:
            self._is_deployed = True
            self._build(deployed(self.case.plan, self._deploy.changes))
            self._new_code = dict(registry._plans)

    def undo(self, run_id):
        while not self._operate(run_id, "undo"):
            self._settle()
        self._settle()

    def undo_part(self, run_id, name):
        self._operate(run_id, "undo", only=name)
        self._settle()

    def pause(self, *, in_body=False):
        """The innermost process is between two transactions, so others may get ahead of it."""
        if not connection.in_atomic_block:
            # Others are no part of the fiber that this may be, nor of its context.
            greenlet(self._let_others_act).switch(in_body)

    def _build(self, plan):
        case = self.case
        turn = {"priority": case.priority, "fair_by": lambda: "tenant"} if case.priority else {}
        return self.world.build(plan, on_abort=case.on_abort, **turn)

    @contextmanager
    def _as_others(self):
        """They have the newest code. The process that they overtake keeps what it started with."""
        own = dict(registry._plans)
        registry._plans.update(self._new_code)
        try:
            with self.wire.bypassed():
                yield
        finally:
            registry._plans.update(own)

    def _let_others_act(self, in_body):
        with self._as_others():
            self._pauses += 1
            if not in_body and self.wire.is_due("pause"):
                self._freeze()
            if self._request and self._pauses >= self._request[1]:
                self._make_request()
            if self._deploy and self._pauses >= self._deploy.after:
                self.deploy()
            if self.random.random() < self._overtaking / 10:
                self._processes[-1][1].set()
            while len(self._processes) < _MAX_DEPTH and self.random.random() < self._overtaking:
                self._resume() if self.random.random() < 0.1 else self._work()

    def _settle(self):
        while self._act():
            pass
        if Execution.objects.filter(finished_at=None).exists():
            raise Stuck(self._describe())

    def _while_caller_waits(self, seconds):
        with self._as_others():
            waiting = Execution.objects.filter(in_caller=True, token__isnull=False)
            # What it waits for may have come just before this, so it gets a second look.
            if not self._act() and waiting.exists():
                self._count_job(cost=_MAX_JOBS // 10)

    def _act(self):
        """Do one thing that would happen sooner or later. False if there is none."""
        soon = [self._work, self._rescue, self._resume]
        self.random.shuffle(soon)
        later = [self._remedy, self._let_time_pass, self._unblock, self._patrol, self._expire]
        self._count_job()
        return any(action() for action in (*soon, *later))

    def _count_job(self, cost=1):
        self._jobs += cost
        if self._jobs > _MAX_JOBS:
            raise Stuck(f"It never comes to rest. {self._describe()}")

    def _work(self):
        due = Execution.objects.filter(due_at__lte=Now()).order_by("id")
        if not (ids := list(due.values_list("id", flat=True))):
            return False
        chosen = self.random.choice(ids)
        pacing.TURN_SECONDS = self.random.choice([-1, 1e6])
        pacing.BATCH_SECONDS = self.random.choice([0, 1e6, 1e6])
        if self.concurrent:
            self._work_on_many([x for x in ids if x == chosen or self.random.random() < 0.8])
            return True
        for _delivery in range(self.random.choice([1, 1, 2])):
            with self._process(chosen) as stopping:
                execution = None
                with suppress(OperationalError, InterfaceError):
                    execution = claims.claim(chosen)
                if execution:
                    execute_on_worker(execution, stopping)
        return True

    def _work_on_many(self, ids):
        with self._process(*ids) as stopping:
            executions = []
            with suppress(OperationalError, InterfaceError):
                executions = claims.claim_these(ids)
            Crowd(self.random, stopping, self.groups).carry(executions, self._processes[-1][0])

    def _rescue(self, *frozen):
        alive = {name for names, _ in self._processes if names not in frozen for name in names}
        owned = Execution.objects.filter(token__isnull=False)
        lapsed = owned.exclude(in_caller=False, id__in=alive - {_CALLER})
        if not (lapsed.filter(in_caller=False) if _CALLER in alive else lapsed).update(
            lease_until=1
        ):
            return False
        rescue.Rescuer().sweep()
        self._note_aborted()
        return True

    def _freeze(self):
        self._rescue(self._processes[-1][0])
        for _ in range(self.random.choice([0, 1, 8])):
            self._work()

    def _resume(self):
        for interrupt in self.random.sample(pending := self._pending(), len(pending)):
            does, label = interrupt.correlation_id.split()
            wanted = does == "resume" or label in self.world.mended
            if wanted and self._operate(interrupt.execution_id, "resume", interrupt.path):
                return True
        # A resume that overtook one of these may have led to another interrupt.
        return not set(self._pending()) <= set(pending)

    def _remedy(self):
        run = Execution.objects.filter(status="aborted").order_by("id").first()
        if run:
            self._operate(run.id, self.case.remedy)
        return bool(run)

    def _let_time_pass(self):
        if (seconds := claims.seconds_until_due()) is None or seconds > RETRY_DELAY + 1:
            return Execution.objects.filter(due_at__lte=Now()).exists()
        self._pass(RETRY_DELAY + 1)
        return True

    def _unblock(self):
        run = Execution.objects.filter(status="blocked").order_by("id").first()
        if run:
            if self.case.remedy == "recover":
                # Only what blocked it. A step elsewhere that is between retries must fail again.
                blocked = set(
                    StepRecord.objects.filter(status="blocked").values_list("execution_id", "path")
                )
                ran = (call for call in self.world.calls if call.action == "run")
                elsewhere = {call.label for call in ran if (call.run_id, call.path) not in blocked}
                self.world.mended |= self.world.troubled - elsewhere
            assert run.reason, "it is blocked for no reason"
            if not self._operate(run.id, self.case.remedy) and self._is_deployed:
                self._operate(run.id, "undo")
        return bool(run)

    def _patrol(self):
        """Only after a deploy may a run need this to go on."""
        if self._is_deployed:
            # Every review wakes a waiter, even one behind a holder that only a timeout moves.
            self._reviews[self.world.era] += 1
            if self._reviews[self.world.era] > _REVIEWS_BEFORE_EXPIRY and self._expire():
                return True
            patrol.go_round(reviewing=True)
        moved = Q(due_at__lte=Now()) | Q(status="blocked")
        return self._is_deployed and Execution.objects.filter(moved).exists()

    def _expire(self):
        if claims.seconds_until_due() is None:
            return False
        self.world.troubled |= {x.correlation_id.split()[1] for x in self._pending()}
        self._pass(INTERRUPT_TIMEOUT + 1)
        return True

    def _pass(self, seconds):
        fast_forward.by(seconds, interrupts_by=seconds)
        self.world.era += 1

    def _make_request(self):
        if run := Execution.objects.filter(kind="run").first():
            (request, _), self._request = self._request, None
            if run.finished_at is None and self._operate(run.id, request):
                self.accepted = request

    def _operate(self, run_id, method, *arguments, **options):
        """Says whether it was accepted, or at least may have been."""
        # A caller in the middle of another process could wait for that one for ever.
        background = bool(self._processes) or self.random.random() < 0.5
        if self.world.has_groups:
            # A caller would really sleep until a sibling's next attempt.
            background |= StepRecord.objects.filter(status="failed", wake_at__gt=Now()).exists()
        if method == "recover":
            self.recoveries.append(self.world.now().record)
        options |= {} if method == "halt" else {"background": background}
        operation = partial(getattr(Run.get(run_id), method), *arguments, **options)
        try:
            answered = self._call(operation)
        except InvalidState:
            return False
        except CodeMismatch:
            if not self._is_deployed:
                raise
            return False
        return answered or method != "undo" or bool(self._processes)

    def _call(self, function):
        with self._process(_CALLER), suppress(OperationalError, InterfaceError):
            function()
            return True
        return False

    @contextmanager
    def _process(self, *names):
        self._processes.append((set(names), stopping := threading.Event()))
        try:
            with suppress(Killed, Interrupted), self.wire.process():
                yield stopping
        finally:
            self._processes.pop()
            registry._plans.update(self._new_code)
            if self.wire.struck:
                with self.wire.bypassed():
                    if connection.connection and not connection.is_usable():
                        connection.close()
                    self._note_aborted()

    def _note_aborted(self):
        ended = Execution.objects.filter(in_caller=True, status="aborted")
        self.aborted.update(ended.values_list("id", flat=True))

    def _pending(self):
        return list(Interrupt.objects.filter(state="pending").order_by("correlation_id"))

    def _describe(self):
        unfinished = Execution.objects.filter(finished_at=None)
        rows = unfinished.values_list("kind", "parent_path", "status", "waiting_for")
        holds = models.Hold.objects.values_list("path", "kind", "state")
        return f"Unfinished: {list(rows)}. Holds: {list(holds)}. Calls: {self.world.calls}"
