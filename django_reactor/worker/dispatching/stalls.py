"""Notices when a body blocks the event loop, so that the others on it are not held to blame."""

import asyncio

from django_reactor.engine.bodies import loop as loops
from django_reactor.engine.concurrent.watch import Watch
from django_reactor.worker.dispatching.dispatcher import Dispatcher
from django_reactor.worker.dispatching.stragglers import bodies_of

LOOK_EVERY = 0.1


class Stalls:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._is_asking = False
        self._held_up: set[Watch] = set()

    def look(self) -> None:
        if (loop := loops.if_started()) is None:
            return
        if not self._is_asking:
            self._let_go()
            if self._dispatcher.posts:
                self._is_asking = True
                loop.call_soon_threadsafe(self._answer)
            return
        self._dispatcher.loop_is_blocked, running = True, asyncio.current_task(loop)
        for _, runtime, slot in bodies_of(self._dispatcher.posts):
            if visit := (watch := runtime.watch).visit:
                slot.blocks_the_loop = is_the_cause = visit.owns(running)
                if is_the_cause == (watch in self._held_up):
                    watch.waits_for_the_loop(not is_the_cause)
                    self._held_up ^= {watch}

    def _answer(self) -> None:
        self._is_asking = False

    def _let_go(self) -> None:
        if self._dispatcher.loop_is_blocked:
            self._dispatcher.loop_is_blocked = False
            for _, _, slot in bodies_of(self._dispatcher.posts):
                slot.blocks_the_loop = False
        while self._held_up:
            self._held_up.pop().waits_for_the_loop(False)
