"""A run as JSON for scripts, and as text for people."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import Any

from django.utils import timezone

from django_reactor import codec
from django_reactor.inspection import steps, timeline, words
from django_reactor.inspection.graph import Graph
from django_reactor.inspection.report import MAX_ITEMS, Report, backtrace, exceptions
from django_reactor.inspection.rollback import Hook, Rollback
from django_reactor.management.cli.console import Console, StateCell, shortened
from django_reactor.state import rules
from django_reactor.state.causes import Cause
from django_reactor.statuses import Status

_VALUE_WIDTH = 200


def summary_data(report: Report) -> dict[str, Any]:
    run = report.run
    return {
        "id": str(run.id),
        "reactor": run.reactor,
        "status": run.status,
        "rollback_failed": run.rollback_failed,
        "step": report.step or None,
        "key": run.key or None,
        "about": report.about,
        "parent": run.parent_id and str(run.parent_id),
        "created_at": run.created_at.isoformat(),
        "finished_at": run.finished_at and run.finished_at.isoformat(),
        "duration": report.duration,
        "failure": _cause_data(report.cause),
        "reason": run.reason or None,
    }


def outcome_data(report: Report) -> dict[str, Any]:
    run = report.run
    return summary_data(report) | {
        "value": codec.plain(codec.loads(run.value)) if run.status == Status.COMPLETED else None,
        "waiting_for": report.obstacle or None,
        "deadline": report.deadline and report.deadline.isoformat(),
        "interrupts": [interrupt.path for interrupt in report.interrupts[:MAX_ITEMS]],
        "rollback_failures": [
            {"path": hook.path, "action": hook.action, "reason": str(hook.cause)}
            for hook in report.failed_hooks[:MAX_ITEMS]
        ],
    }


def detail_data(report: Report) -> dict[str, Any]:
    stored, events = report.explanation, timeline.of_excerpt(report.excerpt).events
    return outcome_data(report) | {
        "inputs": {name: codec.plain(tree) for name, tree in report.inputs.items()},
        "results": {path: codec.plain(tree) for path, tree in report.excerpt.results.items()},
        "maps": {path: progress.shares for path, progress in report.excerpt.maps.items()},
        "steps": [asdict(step) for step in steps.of_excerpt(report.excerpt)],
        "failed_elements": [
            {"path": element.path, "failure": _cause_data(element.cause)}
            for element in report.failed_elements[:MAX_ITEMS]
        ],
        "early_payloads": report.excerpt.kept_payloads[:MAX_ITEMS],
        "units": [str(unit.id) for unit in report.units[:MAX_ITEMS]],
        "timeline": [
            {name: getattr(event, name) for name in ("path", "action", "attempt", "status")}
            | {"started_at": event.started_at.isoformat(), "duration": event.duration}
            | {"failure": _cause_data(event.cause), "note": event.note or None}
            for event in events
        ],
        "backtrace": [str(line.frame) for line in backtrace(stored)],
    }


def rollback_data(rollback: Rollback) -> list[dict[str, Any]]:
    return [
        asdict(item) if isinstance(item, Hook) else {"path": item.path, "more_elements": item.count}
        for item in rollback.items
    ]


def graph_data(drawn: Graph) -> dict[str, Any]:
    steps = [
        {name: getattr(node, name) for name in ("name", "kind", "needs", "hooks", "pivot")}
        | {"remarks": node.remarks}
        | {"state": node.state or None, "children": [graph_data(x) for x in node.children]}
        for node in drawn.nodes
    ]
    return {"reactor": drawn.reactor, "case": drawn.case or None, "steps": steps}


def summary_row(report: Report) -> tuple[str, ...]:
    run = report.run
    status = StateCell(words.ROLLBACK_FAILED if run.rollback_failed else run.status)
    times = words.age(report.age), words.duration(report.duration)
    about, why = shortened(", ".join(report.about), 40), shortened(report.why, 60)
    return str(run.id), run.reactor, status, *times, about, report.step, why


def _cause_data(cause: Cause | None) -> dict[str, Any] | None:
    if cause is None:
        return None
    named = {"path": cause.path, "reason": cause.reason, "exception_class": cause.exception_class}
    return named | {"data": codec.plain(cause.data)}


def print_outcome(console: Console, report: Report) -> None:
    run, cause = report.run, report.cause
    facts = [("Run", str(run.id)), ("Reactor", run.reactor), ("Status", StateCell(run.status))]
    facts += [("About", ", ".join(report.about))]
    facts += [("Key", run.key), ("Parent", str(run.parent_id or ""))]
    facts += [("Started", _moment(run.created_at)), ("Duration", words.duration(report.duration))]
    facts += [("Step", report.step), ("Cause", str(cause or "")), ("Reason", run.reason)]
    facts += [("Deadline", _moment(report.deadline) if report.deadline else "")]
    facts += [("Waiting for", "" if report.obstacle == run.reason else report.obstacle)]
    if run.status == Status.COMPLETED:
        facts += [("Value", _value(codec.loads(run.value)))]
    console.table((label, text) for label, text in facts if text)
    hooks = [(hook.action, hook.path, str(hook.cause)) for hook in report.failed_hooks]
    _section(console, "Hooks that failed, which undo will try again", hooks, MAX_ITEMS)
    pending = [(interrupt.path, interrupt.correlation_id) for interrupt in report.interrupts]
    _section(console, "Pending interrupts", pending, MAX_ITEMS)


def print_details(console: Console, report: Report) -> None:
    excerpt = report.excerpt
    _section(console, "Inputs", [(name, _value(tree)) for name, tree in report.inputs.items()])
    results = [
        (path, _value(codec.loads(text)) if text else "(a large value, which --json has)")
        for path, text in excerpt.modest_results.items()
    ]
    _section(console, "Results", results)
    if not rules.has_ended(report.run):
        standing = [(x.path, StateCell(x.status)) for x in steps.of_excerpt(excerpt)]
        _section(console, "Steps", standing)
    _section(console, "Progress", [(name, str(said)) for name, said in excerpt.reporting])
    maps = [
        (path, ", ".join(f"{n:,} {words.state(x)}" for x, n in progress.states.items()) or "empty")
        for path, progress in excerpt.maps.items()
    ]
    _section(console, "Maps", maps)
    failed = [(x.path, shortened(str(x.cause), _VALUE_WIDTH)) for x in report.failed_elements]
    _section(console, "Elements that failed", failed, MAX_ITEMS)
    _section(console, "Early payloads", [(path,) for path in excerpt.kept_payloads], MAX_ITEMS)
    units = [(unit.parent_path, str(unit.id), StateCell(unit.status)) for unit in report.units]
    _section(console, "Async units", units, MAX_ITEMS)
    shown = timeline.of_excerpt(excerpt)
    events = [
        (
            *(event.action, event.path, f"attempt {event.attempt}" * (event.attempt > 1)),
            *(StateCell(event.status), words.duration(event.duration)),
            shortened(str(event.cause or event.note), _VALUE_WIDTH),
        )
        for event in shown.events
    ]
    _section(console, "Timeline", events)
    if shown.omitted:
        console.line(f"  ({shown.omitted:,} earlier events are left out.)")
    if shown.lacks_elements:
        console.line("  (The attempts of map elements are left out. The admin has them.)")


def print_backtrace(console: Console, report: Report) -> None:
    console.heading("Backtrace (* marks this project's frames)")
    chain = exceptions(report.explanation)
    for number, (link, lines) in enumerate(chain, 1):
        for line in lines:
            frame, mark = line.frame, "*" if line.own else " "
            if line.omitted_before:
                console.line(f"  ... {line.omitted_before:,} frames left out ...")
            console.line(f"{mark} {frame.file}:{frame.line} in {frame.function}")
            console.line(f"      {frame.source}")
        if number < len(chain):
            console.line(f"  {link}")
    console.line(f"  {report.cause or 'It has none, since nothing failed.'}")


def print_rollback(console: Console, rollback: Rollback) -> None:
    console.table(
        (item.action, item.path, _what_it_calls(item))
        if isinstance(item, Hook)
        else ("undo", item.path, f"({item.count:,} more elements)")
        for item in rollback.items
    )
    if not rollback.items:
        console.line("No hook would run.")


def _what_it_calls(hook: Hook) -> str:
    function = hook.function or "(gone from the code, so it will fail)"
    return f"{function} (if it has {hook.only_if})" if hook.only_if else function


def _section(console: Console, title: str, rows: list[Any], limit: int | None = None) -> None:
    if rows:
        console.heading(title)
        console.table(rows[:limit], indent="  ")
    if limit and len(rows) > limit:
        console.line("  ... and more")


def _value(tree: codec.Tree) -> str:
    return shortened(json.dumps(codec.plain(tree), ensure_ascii=False), _VALUE_WIDTH)


def _moment(moment: datetime) -> str:
    local = timezone.localtime(moment) if timezone.is_aware(moment) else moment
    return local.isoformat(" ", "seconds")
