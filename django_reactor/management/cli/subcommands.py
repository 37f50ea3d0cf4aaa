"""What each subcommand does."""

import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from math import inf
from typing import Any, cast

from django.core.management.base import CommandError
from django.db.models import Q

from django_reactor.client import undoing, upkeep
from django_reactor.client.reactor import Reactor
from django_reactor.client.run import Run
from django_reactor.conf import config
from django_reactor.definition import registry
from django_reactor.definition.plan import Plan
from django_reactor.errors import WaitTimeout, suggest
from django_reactor.inspection import graph, mermaid, outages, rollback, search
from django_reactor.inspection.compatibility import stranded_runs
from django_reactor.inspection.excerpt import Excerpt
from django_reactor.inspection.hindsight import Hindsight
from django_reactor.inspection.report import MAX_ITEMS, Report
from django_reactor.management.cli import formats, inputs
from django_reactor.management.cli.console import TIMED_OUT, Console, StateCell, Unsuccessful
from django_reactor.management.cli.progress_bar import ProgressBar
from django_reactor.state.rules import STUCK, may_move
from django_reactor.statuses import Kind, Status

_REDRAW_SECONDS = 0.5


def list_runs(console: Console, options: Namespace) -> None:
    upkeep.rescue_lost_callers()
    runs, notes = _matching(options), []
    if options.causes:
        _list_causes(console, runs)
        return
    if options.step or options.exception:
        survey = outages.Survey(runs)
        runs = survey.caused_by(options.step, options.exception)
        if until := survey.cut_off_at:
            notes += [f"Older runs were not looked at. Ask with --until {until.isoformat()}."]
    if options.search and search.is_behind():
        notes += ["Some runs from before the upgrade are not indexed yet. Run `reactor index`."]
    found = list(runs.first(options.limit + 1))
    hindsight = Hindsight(found[: options.limit])
    reports = [Report(run, hindsight) for run in found[: options.limit]]
    if console.as_json:
        console.json([formats.summary_data(report) for report in reports])
    elif reports:
        heads = ("ID", "REACTOR", "STATUS", "STARTED", "DURATION", "ABOUT", "STEP", "WHY")
        console.table([heads, *map(formats.summary_row, reports)])
        if len(found) > options.limit:
            console.line("There are older runs. Raise --limit to see them.")
    else:
        console.line("No runs match.")
    for note in notes:
        console.warn(note)


def _list_causes(console: Console, runs: search.Listing) -> None:
    groups, is_partial = outages.needing_a_person(runs)
    if console.as_json:
        console.json([{"count": count, **group._asdict()} for group, count in groups])
    elif groups:
        rows = ((f"{count:,}", StateCell(state), *rest) for (state, *rest), count in groups)
        console.table([("RUNS", "STATUS", "REACTOR", "STEP", "EXCEPTION"), *rows])
    else:
        console.line("No run needs a person.")
    if is_partial:
        console.warn(f"Only the newest {outages.MAX_RUNS:,} are counted.")


def _matching(options: Namespace) -> search.Listing:
    runs = search.Listing(search.runs()).between(options.since, options.until)
    if options.search:
        runs = search.matching(runs, options.search.strip())
    elif not (options.units or options.causes):
        runs = runs.where(Q(kind=Kind.RUN))
    if status := options.status:
        if status not in Status.values:
            raise CommandError(f"There is no status {status!r}.{suggest(status, Status.values)}")
        runs = runs.with_status([status])
    if name := options.reactor:
        # Runs outlive the code of their reactor.
        stored = name.isprintable() and search.Listing(search.runs()).of_reactor(name).count(1)
        runs = runs.of_reactor(name if stored else _find_plan(name).name)
    return runs.with_failed_hooks() if options.rollback_failed else runs


def show(console: Console, options: Namespace) -> None:
    report = Report(_find_run(options.id).execution)
    if console.as_json:
        console.json(formats.detail_data(report))
        return
    formats.print_outcome(console, report)
    formats.print_details(console, report)
    if options.backtrace:
        formats.print_backtrace(console, report)


def print_graph(console: Console, options: Namespace) -> None:
    if search.is_id_prefix(options.subject):
        drawn = graph.of_excerpt(Excerpt(_find_run(options.subject).execution))
    else:
        drawn = graph.of_plan(_find_plan(options.subject))
    if console.as_json:
        console.json(formats.graph_data(drawn))
        return
    for line in mermaid.flowchart(drawn).split("\n"):
        console.line(line)


def check(console: Console, options: Namespace) -> None:
    stranded = [
        {"id": str(run.id), "reactor": run.reactor, "status": run.status, "problems": problems}
        for run, problems in stranded_runs()
    ]
    if console.as_json:
        console.json(stranded)
    elif not stranded:
        console.line("This code can carry every unfinished run.")
    else:
        for run in stranded:
            console.line(f"{run['id']}  {run['reactor']}  {run['status']}")
            for problem in run["problems"]:
                console.line(f"  {problem}")
    if stranded:
        raise Unsuccessful(f"This code would strand {len(stranded):,} of the unfinished runs.")


def run(console: Console, options: Namespace) -> None:
    reactor = cast(type[Reactor], _find_plan(options.reactor).reactor)
    bound = inputs.supply(reactor.parse, options.values, options.input, empty={})
    queueing = {name: getattr(options, name) for name in ("delay", "priority", "queue")}
    if options.background or any(value is not None for value in queueing.values()):
        launch = partial(bound.start, options.key, **queueing)
    else:
        launch = partial(bound.run, options.key)
    _perform(console, options, partial(launch, deadline=options.deadline))


def undo(console: Console, options: Namespace) -> None:
    found = _find_run(options.id)
    if not options.dry_run:
        chosen = {x: getattr(options, x) for x in ("only", "reason", "if_status", "background")}
        _perform(console, options, partial(found.undo, **chosen), found, bad=STUCK)
        return
    if options.only is not None:
        undoing.check_part(found.execution, options.only)
    hooks = rollback.preview(found.execution, options.only)
    if console.as_json:
        console.json(formats.rollback_data(hooks))
    else:
        formats.print_rollback(console, hooks)


def dismiss(console: Console, options: Namespace) -> None:
    _print_outcome(console, Report(_find_run(options.id).dismiss(options.reason).execution))


def halt(console: Console, options: Namespace) -> None:
    found = _find_run(options.id)
    _perform(console, options, partial(found.halt, options.reason), found)


def resume(console: Console, options: Namespace) -> None:
    found = _find_run(options.id)

    def deliver(payload: Any) -> Run:
        return found.resume(options.step, payload, background=options.background)

    operation = partial(inputs.supply, deliver, options.values, options.input, empty=None)
    _perform(console, options, operation, found)


def recover(console: Console, options: Namespace) -> None:
    found = _find_run(options.id)
    _perform(console, options, partial(found.recover, background=options.background), found)


def wake(console: Console, options: Namespace) -> None:
    found = _find_run(options.id)
    _perform(console, options, found.wake, found)


def prune(console: Console, options: Namespace) -> None:
    age = config().retention if options.older_than is None else options.older_than
    if age is None:
        raise CommandError("Give --older-than, as in 30d, or set DJANGO_REACTOR['RETENTION'].")
    count = upkeep.prune(age, dry_run=options.dry_run)
    if console.as_json:
        console.json({"would_delete" if options.dry_run else "deleted": count})
    else:
        verb = "Would delete" if options.dry_run else "Deleted"
        console.line(f"{verb} {_counted(count, 'finished run')}.")


def index(console: Console, options: Namespace) -> None:
    count = upkeep.index_older_runs()
    if console.as_json:
        console.json({"indexed": count})
    else:
        console.line(f"Indexed {_counted(count, 'run')}.")
    if search.is_behind():
        raise Unsuccessful("Some runs were in use. Run this again.")


def rekey(console: Console, options: Namespace) -> None:
    result = upkeep.rekey(options.timeout)
    lost, busy = result.last.undecryptable, [str(run_id) for run_id in result.busy]
    if console.as_json:
        console.json(
            {
                "rekeyed": result.rewritten,
                "old_keys_needed": result.needs_fallbacks,
                "busy_runs": busy[:MAX_ITEMS],
                "undecryptable": lost,
                "undecryptable_places": [asdict(place) for place in result.last.places],
            }
        )
    else:
        console.line(f"Encrypted {_counted(result.rewritten, 'secret')} again with SECRET_KEY.")
        if lost:
            console.heading("Cannot be decrypted")
            console.table(((x.table, x.row, x.column) for x in result.last.places), indent="  ")
        elif not result.needs_fallbacks:
            console.line("No stored secret needs SECRET_KEY_FALLBACKS any more.")
    problems = []
    if busy:
        others = f" and {len(busy) - 1:,} more" if busy[1:] else ""
        problems.append(
            f"Keep the old key: run {busy[0]}{others} may still write secrets under it. Run rekey"
            " again when that work has ended, or give it a longer --timeout."
        )
    elif result.needs_fallbacks:
        problems.append(
            "Keep the old key: secrets are still being written under it, or their rows are locked."
            " Give every process the new SECRET_KEY, and run rekey again."
        )
    if lost:
        problems.append(
            f"{_counted(lost, 'secret')} cannot be decrypted with any key. Add the missing key to"
            " SECRET_KEY_FALLBACKS and run rekey again, or prune those runs."
        )
    if problems:
        raise Unsuccessful(" ".join(problems))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _perform(
    console: Console,
    options: Namespace,
    operation: Callable[[], Run],
    subject: Run | None = None,
    bad: tuple[Status, ...] = (*STUCK, Status.FAILED),
) -> None:
    bar = ProgressBar(console.errors, subject.id if subject else None)
    with bar.showing():
        result = operation()
        bar.run_id = result.id
        waits = options.wait or options.timeout is not None
        in_time = not waits or _wait(result, bar, options.timeout)
    report = Report(result.refresh().execution)
    _print_outcome(console, report)
    if not in_time:
        raise Unsuccessful(f"Run {result.id} is still {result.status}, and carries on.", TIMED_OUT)
    if report.run.rollback_failed and not may_move(report.run):
        raise Unsuccessful(f"Run {result.id} is {result.status}, and its rollback is incomplete.")
    if result.status in bad:
        raise Unsuccessful(f"Run {result.id} is {result.status}.")


def _print_outcome(console: Console, report: Report) -> None:
    if console.as_json:
        console.json(formats.outcome_data(report))
    else:
        formats.print_outcome(console, report)


def _wait(run: Run, bar: ProgressBar, timeout: float | None) -> bool:
    deadline = time.monotonic() + (inf if timeout is None else timeout)
    while True:
        with suppress(WaitTimeout):
            run.wait(max(0, min(_REDRAW_SECONDS, deadline - time.monotonic())))
            return True
        if time.monotonic() >= deadline:
            return False
        bar.draw()


def _find_plan(name: str) -> Plan:
    """By its stored name, or by the last part of that if no other reactor shares it."""
    plans = {plan.name: plan for plan in registry.all_plans()}
    if name in plans:
        return plans[name]
    short = {full: full.rpartition(".")[2] for full in plans}
    matches = [full for full in plans if short[full] == name]
    if len(matches) > 1:
        raise CommandError(f"{name!r} could be {' or '.join(matches)}. Give the whole name.")
    if not matches:
        hint = suggest(name, sorted({*plans, *short.values()}) if "." not in name else plans)
        raise CommandError(f"No reactor is called {name!r}.{hint}")
    return plans[matches[0]]


def _find_run(text: str) -> Run:
    """By its id, or by a beginning of that which no other run shares."""
    upkeep.rescue_lost_callers()
    matching = search.runs().filter(search.with_id_prefix(text.strip()))
    ids = list(matching.values_list("id", flat=True)[:2])
    if len(ids) > 1:
        raise CommandError(f"Several runs have an id that begins with {text!r}. Give more of it.")
    if not ids:
        raise CommandError(f"No run has the id {text[:80]!r}. `reactor list` shows the ids.")
    return Run.get(ids[0])
