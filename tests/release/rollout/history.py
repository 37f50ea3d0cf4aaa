"""Fills the release's tables with copies of runs that it has finished, and of their records."""

from django.db import connection

from django_reactor.models import Execution, StepRecord

ORIGINALS = 10
_RUNS, _RECORDS = Execution._meta.db_table, StepRecord._meta.db_table
_NUMBERS = {
    "postgresql": "generate_series({first}, {last}) AS numbers(seq)",
    "mysql": "seq_{first}_to_{last}",
}
#: Of version 7, a second apart and all in the past.
_ID = {
    "postgresql": "(lpad(to_hex(1700000000000 + 1000::bigint * seq), 12, '0') || '{}')::uuid",
    "mysql": "CONCAT(LPAD(HEX(1700000000000 + 1000 * seq), 12, '0'), '{}')",
}


def originals():
    """Those with no rows but their records."""
    runs = Execution.objects.filter(reactor="rollout.Transfer", status__in=["completed", "failed"])
    return list(runs.values_list("id", flat=True)[:ORIGINALS])


def add(count):
    new_id = _ID[connection.vendor].format("70008000000000000000")
    for n, original in enumerate(originals()):
        first, last = count * n // ORIGINALS + 1, count * (n + 1) // ORIGINALS
        numbers = _NUMBERS[connection.vendor].format(first=first, last=last)
        _copy(_RUNS, "id", original, numbers, {"id": new_id, "key_digest": new_id})
        _copy(_RECORDS, "execution_id", original, numbers, {"execution_id": new_id})
        print(f"Added {last:,} finished runs.", flush=True)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE" if connection.vendor == "postgresql" else f"ANALYZE TABLE {_RUNS}")


def _copy(table, owner, original, numbers, replaced):
    with connection.cursor() as cursor:
        described = connection.introspection.get_table_description(cursor, table)
        names = [x.name for x in described if x.name != "id" or "id" in replaced]
        quoted = {name: connection.ops.quote_name(name) for name in names}
        # To read the table that it inserts into, MariaDB would first set all the new rows aside.
        cursor.execute(
            f"CREATE TEMPORARY TABLE original AS SELECT * FROM {table} WHERE {owner} = %s",
            [original.hex],
        )
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(quoted.values())}) "
            f"SELECT {', '.join((quoted | replaced).values())} FROM {numbers}, original"
        )
        cursor.execute("DROP TABLE original")
