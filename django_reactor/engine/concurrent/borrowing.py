"""Connections for a user's code that may never query: it gets a desk at its first use of one."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from django_reactor.engine.concurrent import fibers
from django_reactor.engine.concurrent.pools import Pool
from django_reactor.storage.db import database, transient
from django_reactor.storage.sessions import desks
from django_reactor.storage.sessions.desks import Desk
from django_reactor.storage.sessions.lending import Sessions, Wrapper

T = TypeVar("T")


class Borrower(Sessions):
    """It is empty while it has no desk."""

    for_a_body = False

    def __init__(self, pool: Pool[Desk]) -> None:
        super().__init__(())
        self.pool = pool
        self.desk: Desk | None = None
        #: Whether what is done to a desk from now on is to be undone.
        self.is_lent = False
        self.left_open: list[str] = []
        self._wrappers: list[Wrapper] = []
        self._lost_a_connection = False

    def lent_to(self, function: Callable[[], T]) -> T:
        # It keeps the desk afterwards, since a propagator has yet to undo what it did there.
        was_lent, self.is_lent = self.is_lent, True
        try:
            return function() if was_lent else super().lent_to(function)
        finally:
            self.is_lent = was_lent

    @contextmanager
    def watched_by(self, wrapper: Wrapper) -> Iterator[None]:
        self._wrappers.append(wrapper)
        try:
            yield
        finally:
            self._wrappers.remove(wrapper)

    def loss_check(self) -> Callable[[BaseException], bool]:
        return lambda error: self._lost_a_connection and transient.may_be_a_disconnection(error)

    def on_this_thread(self, function: Callable[[], T], granted: Desk | None = None) -> T:
        """A desk that it has afterwards is its own until `give_back`."""
        with desks.stand_ins(self._at_first_use) as self._install:
            if granted:
                self._take(granted)
            elif self.desk:
                self._install(self.desk)
                self._was_lost = self.desk.loss_check()
            try:
                return function()
            except BaseException as error:
                self._lost_a_connection |= bool(self.desk) and self._was_lost(error)
                raise

    @property
    def has_left_something(self) -> bool:
        """A cursor, a transaction or a setting, which its next call will expect to find."""
        return bool(self.desk) and (
            bool(self._cursors)
            or any(x.soiled or database.in_transaction(x.database) for x in self)
        )

    def give_back(self, *, failed: bool) -> None:
        if (desk := self.desk) is None:
            return
        try:
            self._watching.close()
            self.left_open = self.take_back(failed=failed) if self.is_lent else []
            desk.clear()
        finally:
            self.desk, self[:] = None, ()
            self._install(None)
            self.pool.release(desk)

    def wait_for_a_desk(self) -> Desk:
        wake, wait = fibers.waiter()
        self.pool.ask(wake)
        desk: Desk = wait()
        return desk

    def _at_first_use(self) -> Desk:
        return self.desk or self._take(self.wait_for_a_desk())

    def _take(self, desk: Desk) -> Desk:
        self.desk, self[:] = desk, desk
        self._cursors: WeakSet[object] = WeakSet()
        self._watching = ExitStack()
        self._install(desk)
        desk.prepare(for_a_body=self.for_a_body)
        if self.is_lent:
            self.lend()
        self._watching.enter_context(desk.watched_by(self._watch))
        self._was_lost = desk.loss_check()
        return desk

    def _watch(self, execute: Any, sql: Any, params: Any, many: bool, at: Mapping[str, Any]) -> Any:
        self._cursors.add(at["cursor"])
        for wrapper in self._wrappers:
            execute = partial(wrapper, execute)
        return execute(sql, params, many, at)
