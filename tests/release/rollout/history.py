"""Fills the release's tables with copies of runs that it has finished, and of their records."""

from django.db import connection

from django_reactor.models import Execution, StepRecord

ORIGINALS = 10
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
    runs, records = Execution._meta.db_table, StepRecord._meta.db_table
    with connection.cursor() as cursor:
        for n, original in enumerate(originals()):
            first, last = count * n // ORIGINALS + 1, count * (n + 1) // ORIGINALS
            numbers = _NUMBERS[connection.vendor].format(first=first, last=last)
            for table, owner, replaced in (
                (runs, "id", {"id": new_id, "key_digest": new_id}),
                (records, "execution_id", {"execution_id": new_id}),
            ):
                described = connection.introspection.get_table_description(cursor, table)
                names = [x.name for x in described if x.name != "id" or table == runs]
                quoted = {name: connection.ops.quote_name(name) for name in names}
                cursor.execute(
                    f"INSERT INTO {table} ({', '.join(quoted.values())}) "
                    f"SELECT {', '.join((quoted | replaced).values())} FROM {numbers}, "
                    f"(SELECT * FROM {table} WHERE {owner} = %s LIMIT 100) AS one ORDER BY seq",
                    [original.hex],
                )
        cursor.execute("ANALYZE" if connection.vendor == "postgresql" else f"ANALYZE TABLE {runs}")
