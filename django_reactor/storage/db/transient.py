"""Which of a database's errors will pass, so that the same statement is worth sending again."""

from django.db import InterfaceError, OperationalError

#: Every error that may pass is one of these, but drivers also put here what they cannot place.
TRANSIENT = (OperationalError, InterfaceError)

#: By SQLSTATE: connections, conflicts, resources, lock timeouts, shutdowns and disks.
_POSTGRESQL_PASSING = ("08", "40", "53", "55P03", "57", "58")
_POSTGRESQL_CONFLICTS = ("40001", "40P01")
_MYSQL_CONFLICTS = {1020, 1213}
#: A statement timed out or was cancelled.
_STOPPED = ("55P03", "57014", 1205, 1317, 1969, 3024)
_MYSQL_PASSING = {
    *_MYSQL_CONFLICTS,
    *(1040, 1203, 1226, 1637),  # Too many connections or transactions.
    *(1021, 1030, 1037, 1038, 1041, 1114, 1135),  # No disk or memory.
    *(1047, 1053, 1152, 1180, 1290, 1836, 1927, 3101, 4031),  # A shutdown or a failover.
    *range(1154, 1162),  # The network.
    *_STOPPED,
    *range(2000, 3000),  # The client's own.
}
_SQLITE_LASTING = ("SQLITE_ERROR", "SQLITE_READONLY", "SQLITE_PERM")


def will_pass(error: BaseException) -> bool:
    if not isinstance(error, TRANSIENT):
        return False
    code = _code(error)
    if isinstance(code, int):
        return code < 1000 or code in _MYSQL_PASSING
    if code and code.startswith("SQLITE"):
        return code not in _SQLITE_LASTING
    return not code or code.startswith(_POSTGRESQL_PASSING)


def may_be_a_disconnection(error: BaseException) -> bool:
    """Not if the server answered about a statement, even one that timed out or deadlocked."""
    code = _code(error)
    is_an_answer = code in (*_POSTGRESQL_CONFLICTS, *_MYSQL_CONFLICTS, *_STOPPED)
    return will_pass(error) and not is_an_answer


def is_conflict(error: BaseException) -> bool:
    """Whether the database rolled a transaction back in favour of another."""
    return isinstance(error, OperationalError) and _code(error) in (
        *_POSTGRESQL_CONFLICTS,
        *_MYSQL_CONFLICTS,
    )


def _code(error: BaseException) -> str | int | None:
    for name in ("sqlstate", "pgcode", "sqlite_errorname"):
        if code := getattr(error.__cause__, name, None):
            return str(code)
    return error.args[0] if error.args and isinstance(error.args[0], int) else None
