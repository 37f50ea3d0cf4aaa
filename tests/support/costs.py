"""What a piece of work asks of the database."""

import math
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_reactor.storage.db import clock, sql


def steady_clock():
    """The engine asks the database for the time every few seconds, whatever it is doing."""
    return patch.object(clock, "_ASK_EVERY", math.inf)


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
