"""A step that logs each call and does what the run's script says.

A script maps an event, such as `run:b[2].p` or `undo:a`, to its cues. Commas separate the calls
of that event, and the last one repeats: `{"run:b": "fail, fail, ok"}`. Within a call, cues happen
in turn: `"until=go fail"` waits until `go` has been logged, then fails.
"""

import time
from contextlib import suppress

from django_reactor import Failure, Halt, InvalidState, Reactor, Run, Skipped, Snooze, Step, step
from tests.support.waiting import eventually
from tests.testapp.models import Effect


class Unusual(BaseException):
    pass


def _recurse():
    _recurse()


def _raise(error):
    raise error


def _ask(run, request):
    """What someone else might ask of a run just while this step is in flight."""
    outcome = "refused"
    with suppress(InvalidState):
        if request == "undo":
            run.undo(background=True)
        elif request == "halt":
            run.halt("asked")
        else:
            run.resume(request, "late", background=True)
        outcome = "accepted"
    Effect.objects.record(outcome, run.id)


CUES = {
    "ok": lambda: None,
    "fail": lambda: _raise(RuntimeError("boom")),
    "time-out": lambda: _raise(TimeoutError("boom")),
    "not-implemented": lambda: _raise(NotImplementedError("boom")),
    "syntax-error": lambda: _raise(SyntaxError("boom")),
    "import-error": lambda: _raise(ImportError("boom")),
    "unusual": lambda: _raise(Unusual("boom")),
    "recurse": _recurse,
    "ctrl-c": lambda: _raise(KeyboardInterrupt()),
    "raise-failure": lambda: _raise(Failure("declined", data={"code": 51})),
    "return-failure": lambda: Failure("declined", data={"code": 51}),
    "final": lambda: Failure("declined", retry=False),
    "retry-after": lambda seconds: Failure("busy", retry_after=float(seconds)),
    "skip": lambda: Skipped("skipped value"),
    "halt": lambda: _raise(Halt("enough")),
    "return-halt": lambda: Halt("enough"),
    "snooze": lambda seconds: Snooze(float(seconds)),
    "raise-snooze": lambda seconds: _raise(Snooze(float(seconds))),
    "unstorable": object,
    "number": lambda: 7,
    "nap": lambda seconds: time.sleep(float(seconds)),
    "until": lambda event: eventually(Effect.objects.filter(name=event).exists) and None,
}


def play(script, event, run_id):
    Effect.objects.record(event, run_id)
    if event not in script:
        return None
    calls = script[event].split(",")
    so_far = Effect.objects.filter(name=event, run=str(run_id)).count()
    answer = None
    for cue in calls[min(so_far, len(calls)) - 1].split():
        name, *arguments = cue.split("=")
        answer = _ask(Run.get(run_id), *arguments) if name == "ask" else CUES[name](*arguments)
    return answer


class OneWayAct(Step):
    """Its result is its path."""

    def run(self, script, given=None) -> str:
        return play(script, f"run:{self.context.path}", self.context.run_id) or self.context.path

    def compensate(self, script):
        return play(script, f"compensate:{self.context.path}", self.context.run_id)


class Act(OneWayAct):
    def undo(self, script, result):
        # Named after the result, so that every scenario checks that an undo gets its own.
        return play(script, f"undo:{result}", self.context.run_id)


class Scenario(Reactor):
    script: dict[str, str] = {}
    items: list[int] = [0, 1, 2]
    item: int = 0


class ScenarioChain(Scenario):
    """Most scenarios replace `b`, and see what becomes of the steps on either side."""

    a = step(Act)
    b = step(Act)
    c = step(Act)


class ScenarioOne(Scenario):
    p = step(Act)


class ScenarioPair(ScenarioOne):
    q = step(Act)


def variant(base, name, meta=None, **members):
    """A subclass that replaces or adds steps. Every process gives it the same stored name."""
    body = {"__module__": __name__, "Meta": type("Meta", (), meta or {}), **members}
    return type(base)(f"Scenario{name}", (base,), body)


def chain(name, meta=None, **members):
    return variant(ScenarioChain, name, meta, **members)
