"""Everything that goes wrong, to the processes and servers that this run started."""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress

import psycopg
from django.conf import settings
from django.db import connection
from redis import Redis

from tests.chaos import books
from tests.chaos.terms import HANGING


class Faults:
    def __init__(self, seed, cluster, database, redis):
        self.dealt = Counter()
        # Apart, since the number of throws depends on the machine, and the order must not.
        self._shuffler, self._dice = random.Random(seed), random.Random(f"{seed}:dice")
        self._cluster, self._database, self._redis = cluster, database, redis
        self._deck = []
        self._earlier_logs = ""

    @property
    def database_log(self):
        return self._earlier_logs + self._database.process.output

    def strike(self, spare_order):
        """Deals from a shuffled deck, so that even a short run meets every kind.

        It also places the order with that number, which is poisoned if the fault is a step's.
        """
        if not self._deck:
            self._deck = [
                self.kill_worker,
                self.stop_worker,
                self.freeze_worker,
                self.kill_caller,
                self.interrupt_caller,
                self.freeze_caller,
                self.flush_redis,
                self.restart_redis,
                self.drop_connections,
                self.restart_postgresql,
                self.crash_postgresql,
                self.fill_connection_slots,
                self.refuse_worker,
                self.black_hole_worker,
                self.hang_step,
                self.hang_atomic_step,
                self.keep_gil,
                self.keep_gil_past_timeout,
                self.crash_step_once,
                self.crash_step_always,
            ]
            self._shuffler.shuffle(self._deck)
        fault = self._deck.pop()
        self._cluster.tend_for(self._dice.uniform(0, 0.2))
        books.add_orders([spare_order], poison=fault() or "")
        self.dealt[name := fault.__name__.replace("_", " ")] += 1
        return name

    def kill_worker(self):
        self._victim(self._cluster.mortal_workers).kill()

    def stop_worker(self):
        self._victim(self._cluster.mortal_workers).stop(signal.SIGTERM)

    def freeze_worker(self):
        self._victim(self._cluster.workers).freeze(self._around_a_lease())

    def kill_caller(self):
        self._victim(self._cluster.callers).kill()

    def interrupt_caller(self):
        self._victim(self._cluster.callers).stop(signal.SIGINT)

    def freeze_caller(self):
        self._victim(self._cluster.callers).freeze(self._around_a_lease())

    def flush_redis(self):
        with Redis.from_url(self._redis.url) as client:
            client.flushall()

    def restart_redis(self):
        self._redis.stop()
        self._cluster.tend_for(self._dice.uniform(0, 1.5))
        self._redis.start()

    def drop_connections(self):
        """Three times in quick succession, to cut off the reconnections too."""
        for _ in range(3):
            self._end_connections(share=1)
            self._cluster.tend_for(self._dice.uniform(0, 0.2))

    def restart_postgresql(self):
        connection.close()
        self._database.stop()
        self._earlier_logs = self.database_log
        self._cluster.tend_for(self._dice.choice([0, 0, 0.5, self._around_a_lease()]))
        self._database.start()

    def crash_postgresql(self):
        """An immediate shutdown, after which it recovers from its write-ahead log."""
        self._database.process.send_signal(signal.SIGQUIT)
        self.restart_postgresql()

    def fill_connection_slots(self):
        """Half of the connections are ended too, so that their owners need a slot."""
        with ExitStack() as taken:
            self._take_free_slots(taken)
            self._end_connections(share=0.5)
            until = time.monotonic() + self._around_a_lease()
            while time.monotonic() < until:
                self._take_free_slots(taken)
                self._cluster.tend_for(0.05)

    def refuse_worker(self):
        self._cluster.cut_off(("refusing", self._around_a_lease()))

    def black_hole_worker(self):
        """Afterwards what it sent arrives late, or else its connections turn out to be dead."""
        ending = self._dice.choice([[], [("refusing", 0.3)]])
        self._cluster.cut_off(("silent", 1.5 * self._around_a_lease()), *ending)

    def hang_step(self):
        return self._shuffler.choice(HANGING)

    def hang_atomic_step(self):
        return "HungAtomicTransfer"

    def keep_gil(self):
        return "LockKeepingTransfer"

    def keep_gil_past_timeout(self):
        return "SpinningTransfer"

    def crash_step_once(self):
        return "StumblingTransfer"

    def crash_step_always(self):
        return "LethalTransfer"

    def _victim(self, members):
        """One that is carrying a run, if any is."""
        busy = books.busy_processes()
        return self._dice.choice([x for x in members if x.has_any_of(busy)] or members)

    def _take_free_slots(self, taken):
        with suppress(psycopg.OperationalError):
            while True:
                taken.callback(psycopg.connect(self._database.url, application_name="hog").close)

    def _end_connections(self, share):
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid() "
                "AND application_name <> 'hog' AND random() < %s",
                [share],
            )

    def _around_a_lease(self):
        return self._dice.uniform(0.5, 2.5) * settings.DJANGO_REACTOR["LEASE"]
