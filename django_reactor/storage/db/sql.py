"""What the hand-written statements share: names, placeholders and values for each database."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NewType
from uuid import UUID

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

from django_reactor.storage.db.database import CLOCK, connection
from django_reactor.text import storable

EXECUTIONS = "django_reactor_execution"
RECORDS = "django_reactor_steprecord"
ELEMENTS = "django_reactor_elementoutcome"
#: What a timer or a lease is written or compared as. It is read back as seconds since the epoch.
FromNow = NewType("FromNow", float)
#: To these the database adds its own clock.
_FROM_NOW = ("due_at", "lease_until")


#: Characters in one statement, well within MySQL's `max_allowed_packet`.
MOST_TEXT = 2_000_000

#: Many values as one parameter, which the driver takes many times faster than one for each.
as_json = json.JSONEncoder(separators=(",", ":"), default=str, check_circular=False).encode


def as_array(ids: Iterable[object]) -> str:
    """For PostgreSQL. As text, which the driver takes many times faster than a list."""
    return f"{{{','.join(map(str, ids))}}}"


def names(vendor: str, *columns: str) -> str:
    quote = "`" if vendor == "mysql" else '"'
    return ", ".join(f"{quote}{name}{quote}" for name in columns)


def placeholders(count: int) -> str:
    return ", ".join(["%s"] * count)


def placeholder(vendor: str, column: str) -> str:
    return f"{CLOCK[vendor]} + %s" if column in _FROM_NOW else "%s"


def assignments(vendor: str, columns: Iterable[str]) -> str:
    return ", ".join(f"{names(vendor, name)} = {placeholder(vendor, name)}" for name in columns)


@cache
def insert(vendor: str, table: str, columns: tuple[str, ...]) -> str:
    values = ", ".join(placeholder(vendor, name) for name in columns)
    return f"INSERT INTO {table} ({names(vendor, *columns)}) VALUES ({values})"


def write(statement: str, values: Sequence[Any]) -> int:
    """Execute it, and say how many rows it matched."""
    database = connection()
    with database.cursor() as cursor:
        cursor.execute(statement, adapted(database, values))
        return int(cursor.rowcount)


def read(statement: str, values: Sequence[object]) -> list[Any]:
    database = connection()
    with database.cursor() as cursor:
        cursor.execute(statement, adapted(database, values))
        return list(cursor.fetchall())


@cache
def columns_of(model: type[Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.concrete_fields)


def type_of(model: type[Model], column: str) -> str:
    """Never `varchar(n)`, since a cast to that would cut a long value short without a word."""
    field: Any = model._meta.get_field(column)
    return str(field.db_type(connection())).partition("(")[0]


def adapted(database: BaseDatabaseWrapper, values: Sequence[Any]) -> Sequence[Any]:
    """Parameters as this database's driver takes them."""
    if database.vendor == "postgresql":
        return values

    def adapt(value: Any) -> Any:
        if type(value) is UUID:
            return value if database.features.has_native_uuid_field else value.hex
        if type(value) is datetime:
            return database.ops.adapt_datetimefield_value(value)
        return storable(value, database) if type(value) is str else value

    return [adapt(value) for value in values]


def converted(
    database: BaseDatabaseWrapper, model: type[Model], columns: Sequence[str], rows: Sequence[Any]
) -> Sequence[Any]:
    """Rows from this database's driver, with the types that the ORM would give them."""
    if database.vendor == "postgresql" or not rows:
        return rows
    rows, meta = [list(row) for row in rows], model._meta
    for place, name in enumerate(columns):
        column = meta.get_field(name).get_col(meta.db_table)  # type: ignore[union-attr]
        for convert in database.ops.get_db_converters(column) + column.get_db_converters(database):
            for row in rows:
                row[place] = convert(row[place], column, database)
    return rows
