"""One INSERT of many executions. Most columns are the same in all, and cost nothing for each."""

from itertools import chain, repeat
from operator import itemgetter
from typing import Any

from django_reactor.storage.db import sql, tables
from django_reactor.storage.db.database import connection


def insert(rows: list[dict[str, Any]]) -> None:
    """A `due_at` counts from now."""
    names = sql.columns_of(tables.Execution)
    literal, shared, varying = {}, {}, {}
    for name, values in zip(names, zip(*map(itemgetter(*names), rows), strict=True), strict=True):
        first = values[0]
        if values[-1] != first or values.count(first) < len(values):
            varying[name] = values
        elif first in (None, "", 0):
            literal[name] = "NULL" if first is None else repr(first)
        else:
            shared[name] = first
    own = connection()
    vendor = own.vendor
    head = f"INSERT INTO {sql.EXECUTIONS} ({sql.names(vendor, *literal, *shared, *varying)})"
    cells = [sql.placeholder(vendor, name) % text for name, text in literal.items()]
    cells += [sql.placeholder(vendor, name) for name in shared]
    if vendor == "postgresql":
        for name in varying:
            value = f"json_array_elements_text(%s::json)::{sql.type_of(tables.Execution, name)}"
            cells.append(sql.placeholder(vendor, name) % value)
        texts = map(sql.as_json, varying.values())
        sql.write(f"{head} SELECT {', '.join(cells)}", [*shared.values(), *texts])
        return
    row = f"({', '.join([*cells, *(sql.placeholder(vendor, name) for name in varying)])})"
    columns = [repeat(x, len(rows)) for x in sql.adapted(own, [*shared.values()])]
    parameters = zip(*columns, *(sql.adapted(own, x) for x in varying.values()), strict=True)
    with own.cursor() as cursor:
        if vendor == "sqlite":  # It has no round trips to save, and a limit on parameters.
            cursor.executemany(f"{head} VALUES {row}", [*parameters])
        else:
            cursor.execute(f"{head} VALUES {', '.join([row] * len(rows))}", [*chain(*parameters)])
