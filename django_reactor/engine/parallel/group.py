"""Takes a group of parallel steps forward: each as soon as it can go, and none after an ending."""

from functools import partial

from greenlet import getcurrent

from django_reactor.definition import paths
from django_reactor.definition.groups import Group
from django_reactor.engine import lane_stops
from django_reactor.engine.executor import Asked
from django_reactor.engine.moments import earliest
from django_reactor.engine.node import Node, of_step
from django_reactor.engine.parallel.branch import Branch
from django_reactor.engine.parallel.turns import Turns
from django_reactor.engine.runtime import NoRoom
from django_reactor.engine.scope import Held, Scope
from django_reactor.state import answers
from django_reactor.state.answers import DONE, Answer, Failed, Halted, Wait
from django_reactor.statuses import Status
from django_reactor.storage.db.digests import digest
from django_reactor.storage.journal import records
from django_reactor.storage.limits import grants


class SideBySide:
    def __init__(self, group: Group) -> None:
        self._group = group

    def advance(self, scope: Scope) -> Answer:
        if self._group.follows.keys() <= scope.results.keys():
            return DONE
        if isinstance(scope.executor, Branch):
            return _Siblings(scope, self._group, scope.executor.siblings.turns).advance()
        turns = Turns(scope.executor)
        try:
            return _Siblings(scope, self._group, turns).advance()
        finally:
            turns.close()


class _Siblings:
    def __init__(self, scope: Scope, group: Group, turns: Turns) -> None:
        self._scope, self._group, self.turns = scope, group, turns
        self._outer = scope.executor.siblings if isinstance(scope.executor, Branch) else None
        self._own = getcurrent()
        self._nodes: dict[str, Node] = {
            x: of_step(scope.plan.steps[x]) for x in group.follows if x not in scope.results
        }
        self._running: set[str] = set()
        #: Each with the news that it had seen.
        self._waiting: dict[str, tuple[Wait, int]] = {}
        #: The failure, block or halt that it will answer with.
        self._ending: Answer | None = None
        # Its members run at the same time, so they borrow the locks around them one at a time.
        lender = digest(scope.journal.run_id, scope.prefix, "parallel")
        self._held: Held = {x: loan or grants.stand_in(x, lender) for x, loan in scope.held.items()}

    @property
    def is_called_off(self) -> bool:
        return bool(self._ending or self.turns.error or (self._outer and self._outer.is_called_off))

    def advance(self) -> Answer:
        turns = self.turns
        while True:
            try:
                self._launch()
            except BaseException as error:
                turns.fail(error)
            if not self._running:
                break
            waits = [] if self.is_called_off else [wait for wait, _ in self._waiting.values()]
            turns.rest(earliest(*map(self._timer_of, waits)), for_news=bool(waits))
        turns.parked -= {self._scope.prefix + name for name in self._waiting}
        if turns.error and not isinstance(turns.error, Asked | NoRoom):
            raise Asked if self._outer else turns.error
        if self._ending:
            return self._ending
        if not self._nodes:
            return DONE
        if self.is_called_off:
            raise Asked
        return answers.all_of([self._waiting[x][0] for x in self._nodes if x in self._waiting])

    def end_with(self, answer: Answer, path: str) -> None:
        scope = self._scope
        if isinstance(answer, Failed) and scope.plan.tolerates(path.removeprefix(scope.prefix)):
            return
        if self._ending and _gravity(answer) <= _gravity(self._ending):
            return
        self._ending = answer
        self.turns.rouse_all()
        if self._outer:
            self._outer.end_with(answer, path)
        else:
            self.turns.executor.foresee(answer, path)
        if len(self._running) > 1:
            lane_stops.going_forward(scope)

    def _launch(self) -> None:
        scope, turns = self._scope, self.turns
        for name in () if self.is_called_off else self._nodes:
            if name in self._running or not self._group.follows[name].isdisjoint(self._nodes):
                continue
            if name in self._waiting:
                wait, news = self._waiting[name]
                timer = self._timer_of(wait)
                if news == turns.news and (timer is None or timer > scope.executor.runtime.now()):
                    continue
                scope.journal.flush()  # Its elements are read again.
                if news != turns.news and wait.until:
                    self._read_timers_of(name)
                del self._waiting[name]
                turns.parked.discard(scope.prefix + name)
            self._running.add(name)
            turns.spawn(partial(self._walk, name))

    def _timer_of(self, wait: Wait) -> float | None:
        """With 0 it waits for a worker, or for a deadline to be applied further up."""
        return None if self._scope.executor.overdue() else wait.until or None

    def _walk(self, name: str) -> None:
        turns, news = self.turns, self.turns.news
        branch = Branch(self._scope.executor, self)
        scope = self._scope.for_branch(branch, name, self._held)
        try:
            self._take(name, self._nodes[name].advance(scope), scope, news)
        except NoRoom as error:
            if branch.runtime.stopping:
                turns.fail(error)
            else:  # A sibling's body keeps the run here.
                self._waiting[name] = Wait("a thread", until=branch.runtime.now()), news
        except Asked as error:
            if not self.is_called_off:
                turns.fail(error)
        except BaseException as error:
            turns.fail(error)
        finally:
            self._running.remove(name)
            turns.rouse(self._own)

    def _take(self, name: str, answer: Answer, branch: Scope, news: int) -> None:
        scope = self._scope
        if isinstance(answer, Wait) and answer.status != Status.BLOCKED:
            self._waiting[name] = answer, news
            self.turns.parked.add(scope.prefix + name)
            return
        # In the order of their ending, whichever thread noted its record first.
        history = scope.histories[name] = scope.histories.pop(name)
        if answer is not DONE:
            self.end_with(answer, scope.prefix + name)
            return
        del self._nodes[name]
        if scope.executor.watchers and (last := history.last()):
            scope.executor.watchers[-1](last)
        scope.note_result(name, branch.results[name])

    def _read_timers_of(self, name: str) -> None:
        """`wake()` may have moved them."""
        scope = self._scope
        for path, *which, wake_at in records.timers(scope.journal.run_id, scope.element_id):
            own = path.rpartition(".")[2]
            history = scope.histories_by_prefix[path.removesuffix(own)].get(own)
            if history and paths.is_within(path, scope.prefix + name):
                for record in history.records:
                    if [record.status, record.attempt, record.started_at] == which:
                        record.wake_at = wake_at


def _gravity(ending: Answer) -> int:
    """A child's pivot does not protect it from a sibling's failure, and either beats a halt."""
    return 0 if isinstance(ending, Halted) else 1 + isinstance(ending, Failed)
