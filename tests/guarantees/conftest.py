import pytest
from django.db import connection


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(transactional_db):
    """These tests make many thousands of commits, and none of them cuts the power."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA synchronous=OFF")
    yield
    connection.close()
