"""Interrupts that take their payloads early, or have defaults."""

from django_reactor import Run, async_reactor, interrupt, ref, step, switch
from tests.testapp.reactors import scenarios as s
from tests.testapp.reactors.scenario_script import Act, chain


def echoing(name, b, **members):
    return chain(name, b=b, c=step(lambda self, b: b), **members)


def early(payload_type=str, prefix="early", **options):
    return interrupt(payload_type, lambda item: f"{prefix}-{item}", early=True, **options)


class CallsBack(Act):
    def run(self, script, item):
        return str(Run.deliver(f"early-{item}", "during a", background=True).status)


Early = echoing("Early", early())
CalledBack = echoing("CalledBack", early(), a=step(CallsBack))
Patient = echoing("Patient", early(timeout=s.HOUR, default=None))
Hasty = echoing("Hasty", early(timeout=0.05, default="nobody"))
PastPivot = echoing("DefaultPastPivot", early(timeout=s.HOUR, default=0), a=step(Act, pivot=True))
Second = echoing("Second", interrupt(str, lambda a: f"after-{a}", early=True), a=interrupt())
BothEarly = echoing(
    "BothEarly", interrupt(str, lambda a: f"after-{a}", early=True), a=interrupt(early=True)
)
Counting = echoing("Counting", early(int, "count"))
Elsewhere = echoing("Elsewhere", early(str, "elsewhere"))
Undecided = echoing(
    "Undecided", switch(ref("a"), {"a": Early, "x": Counting, "y": Elsewhere}), a=interrupt()
)
InAUnit = chain("EarlyInAUnit", b=async_reactor(Early), c=step(lambda self, b: b.value))
Held = {name: echoing(f"EarlyIn_{name}", hold(Early)) for name, hold in s.HOLDERS.items()}
