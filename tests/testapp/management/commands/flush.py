"""Django calls `flush` after each test that commits, and its own costs more than most tests."""

from django.core.management.color import no_style
from django.core.management.commands import flush
from django.db import connections, transaction

#: No test changes these, so they need not be emptied and then made again by `post_migrate`.
KEPT = {"django_content_type", "auth_permission"}
#: PostgreSQL truncates more slowly than it deletes so many rows, and they leave it little to skip.
FEW_ROWS = 1000


class Command(flush.Command):
    def handle(self, *, database, **options):
        connection = connections[database]
        present = connection.introspection.django_table_names(
            only_existing=True, include_views=False
        )
        tables = [table for table in present if table not in KEPT]
        if connection.vendor == "postgresql":
            empty_on_postgresql(connection, tables)
        else:
            connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables))


def empty_on_postgresql(connection, tables):
    names = [connection.ops.quote_name(table) for table in tables]
    with transaction.atomic(connection.alias), connection.cursor() as cursor:
        # Waits for the last statements of the processes that the test has killed.
        cursor.execute(f"LOCK {', '.join(names)} IN EXCLUSIVE MODE")
        cursor.execute("SELECT " + " + ".join(f"(SELECT count(*) FROM {x})" for x in names))
        if cursor.fetchone()[0] > FEW_ROWS:
            cursor.execute(f"TRUNCATE {', '.join(names)}")
        else:
            cursor.execute("; ".join(f"DELETE FROM {name}" for name in names))
