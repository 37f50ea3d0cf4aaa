"""What a piece of work asks of the database."""

import math
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_reactor.engine.executors import pacing
from django_reactor.storage.db import clock, sql


@contextmanager
def steady_clock():
    """On a slow machine the engine would ask for the time more often, and take smaller batches."""
    with (
        patch.object(clock, "_ASK_EVERY", math.inf),
        patch.multiple(pacing, BATCH_SECONDS=1000, TURN_SECONDS=5000),
    ):
        yield


@contextmanager
def captured_queries():
    with steady_clock(), CaptureQueriesContext(connection) as queries:
        yield queries


@contextmanager
def counting():
    """Its statements, and the rows and characters that the engine reads."""
    cost, converted = Counter(), sql.converted

    def count_statement(execute, *statement):
        cost["statements"] += 1
        return execute(*statement)

    def count_rows(database, model, columns, rows):
        cost["rows"] += len(rows)
        cost["text"] += sum(len(x) for row in rows for x in row if isinstance(x, str))
        return converted(database, model, columns, rows)

    with (
        steady_clock(),
        connection.execute_wrapper(count_statement),
        patch.object(sql, "converted", count_rows),
    ):
        yield cost


def assert_same_cost(early, late):
    __tracebackhide__ = True
    assert late["statements"] == early["statements"]
    assert late["rows"] == early["rows"] > 0
    assert late["text"] <= early["text"] + 50  # Counters have more digits.
