"""Everything that goes wrong, to the processes and servers that this run started."""

import random
import signal
from collections import Counter

from django.conf import settings
from django.db import connection
from redis import Redis


class Faults:
    def __init__(self, seed, cluster, database, redis):
        self.dealt = Counter()
        self._dice = random.Random(seed)
        self._cluster, self._database, self._redis = cluster, database, redis
        self._deck = []
        self._earlier_logs = ""

    @property
    def database_log(self):
        return self._earlier_logs + self._database.process.output

    def strike(self):
        """Deals from a shuffled deck, so that even a short run meets every kind."""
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
            ]
            self._dice.shuffle(self._deck)
        fault = self._deck.pop()
        self._cluster.tend_for(self._dice.uniform(0, 0.2))
        fault()
        self.dealt[name := fault.__name__.replace("_", " ")] += 1
        return name

    def kill_worker(self):
        self._dice.choice(self._cluster.mortal_workers).kill()

    def stop_worker(self):
        self._dice.choice(self._cluster.mortal_workers).stop(signal.SIGTERM)

    def freeze_worker(self):
        self._dice.choice(self._cluster.workers).freeze(self._around_a_lease())

    def kill_caller(self):
        self._dice.choice(self._cluster.callers).kill()

    def interrupt_caller(self):
        self._dice.choice(self._cluster.callers).stop(signal.SIGINT)

    def freeze_caller(self):
        self._dice.choice(self._cluster.callers).freeze(self._around_a_lease())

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
            with connection.cursor() as cursor:
                cursor.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
                )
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

    def _around_a_lease(self):
        return self._dice.uniform(0.5, 2.5) * settings.DJANGO_REACTOR["LEASE"]
