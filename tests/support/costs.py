"""What a piece of work asks of the database."""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from django.db import connection

from django_reactor.storage.db import sql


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

    with connection.execute_wrapper(count_statement), patch.object(sql, "converted", count_rows):
        yield cost


def assert_same_cost(early, late):
    __tracebackhide__ = True
    # The clock is asked now and then, and counters have more digits.
    assert abs(late["statements"] - early["statements"]) <= 1
    assert late["rows"] == early["rows"] > 0
    assert late["text"] <= early["text"] + 50
