"""A lock that nobody else asks for is taken and released within a commit's one statement.

A key has a row whenever anyone holds or awaits it, so whoever inserts that row has found it free.
This inserts it as not `touched`, and `grants.lock_keys` touches it, in every release of this
package. So while it is untouched, nobody has joined its line and a release has nobody to answer.
In any other case the statement writes no commit, and `limits/holds.py` does the work.
Only PostgreSQL has such statements.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from django_reactor.state.holders import Demand, Holder
from django_reactor.storage.db import sql
from django_reactor.storage.db.database import connection

if TYPE_CHECKING:
    from django_reactor.models import Execution

_KEYS, _HOLDS = "django_reactor_holdkey", "django_reactor_hold"
_COLUMNS = ("execution_id", "element_id", "path", "kind", "key", "digest", "capacity")


def can_be_swapped() -> bool:
    return connection().vendor == "postgresql"


class Holdings:
    """What one executor knows of its run's holds."""

    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self._had_none = not execution.has_holds and execution.id == execution.run_id
        #: The keys that each place found free, and has not given up.
        self.untouched: dict[Holder, tuple[UUID, ...]] = {}
        self.has_found_any_free = False
        #: The places that have gone through a line.
        self.in_lines: set[Holder] = set()

    def found_free(self, holder: Holder, demands: Iterable[Demand]) -> None:
        self.untouched[holder] = tuple(demand.digest for demand in demands)
        self.has_found_any_free = True

    def has_none(self, holder: Holder) -> bool:
        return self._had_none and holder not in self.untouched and holder not in self.in_lines

    def are_none(self) -> bool:
        """Whether the run has never had any. A fan-out's lanes would have theirs unseen."""
        has_asked = self.has_found_any_free or self.in_lines or self._execution.has_side_rows
        return self._had_none and not has_asked


class Parts(NamedTuple):
    """Of a statement whose own write is named `fenced`. Their parameters are in this order."""

    before: str
    condition: str
    after: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Swap:
    """Holds to give up and holds to take, all or none."""

    #: The place that gives up all that it has, or the run that does.
    leaver: Holder | UUID | None = None
    freed: tuple[UUID, ...] = ()
    taker: Holder | None = None
    demands: tuple[Demand, ...] = ()

    def then(self, later: "Swap") -> "Swap":
        """This one only releases. The later one takes, or releases the rest of the run's."""
        freed = *self.freed, *later.freed
        return Swap(later.leaver or self.leaver, freed, later.taker, later.demands)

    def as_sql(self, new_runs_key: UUID | None) -> tuple[Parts, list[Any], list[Any], list[Any]]:
        """With the parameters of each part."""
        wanted, freed = {demand.digest for demand in self.demands}, sorted(self.freed)
        # One that passes from a step to the next keeps its row.
        new, dropped = sorted(wanted.difference(freed)), [x for x in freed if x not in wanted]
        place: list[Any] = [self.leaver] if self.leaver else []
        if self.leaver and not isinstance(self.leaver, UUID):
            place = [self.leaver.run_id, self.leaver.path, self.leaver.element_id]
            place = place[:2] if self.leaver.element_id is None else place
        before = [sql.as_array(new)] * 2 + [new_runs_key] * bool(new_runs_key) if new else []
        condition = (
            [*place, sql.as_array(freed)] + [sql.as_array(freed)] * bool(freed) if place else []
        )
        after: list[Any] = [sql.as_array(keys) for keys in (freed, dropped) if keys]
        if taker := self.taker:
            for x in self.demands:
                after += taker.run_id, taker.element_id, taker.path, x.kind, x.key, x.digest
                after.append(x.capacity)
        sizes = len(new), len(place), len(freed), len(dropped), len(self.demands)
        return _parts(*sizes, bool(new_runs_key)), before, condition, after


@lru_cache(maxsize=256)
def _parts(new: int, place: int, freed: int, dropped: int, taken: int, has_a_key: bool) -> Parts:
    among, if_fenced = "digest = ANY(%s::uuid[])", "EXISTS (SELECT FROM fenced)"
    before, conditions, after = "", [], []
    if new:
        # Before the run's row, as always. If the rest fails, `holds.take` clears this row away.
        before = (
            f"keys AS (INSERT INTO {_KEYS} (digest, touched) SELECT unnest(%s::uuid[]), FALSE "
            f"WHERE NOT EXISTS (SELECT FROM {_HOLDS} WHERE {among})"
            + f" AND NOT EXISTS (SELECT FROM {sql.EXECUTIONS} WHERE key_digest = %s)" * has_a_key
            + " ON CONFLICT DO NOTHING RETURNING 1), "
        )
        conditions.append(f"(SELECT count(*) FROM keys) = {new}")
    if place:
        within = ("", " AND path = %s AND element_id IS NULL", " AND path = %s AND element_id = %s")
        own = f"SELECT digest FROM {_HOLDS} WHERE execution_id = %s{within[place - 1]} ORDER BY 1"
        conditions.append(f"ARRAY({own}) = %s::uuid[]")
    if freed:
        # The lock makes it see a touch that came after this statement began.
        untouched = f"SELECT 1 FROM {_KEYS} WHERE {among} AND NOT touched FOR UPDATE SKIP LOCKED"
        conditions.append(f"cardinality(ARRAY({untouched})) = {freed}")
        after.append(f"DELETE FROM {_HOLDS} WHERE {among} AND {if_fenced}")
    if dropped:
        after.append(f"DELETE FROM {_KEYS} WHERE {among} AND {if_fenced}")
    insert = (
        f"INSERT INTO {_HOLDS} ({sql.names('postgresql', *_COLUMNS)}, state, strict) "
        f"SELECT {sql.placeholders(len(_COLUMNS))}, 'held', FALSE FROM fenced"
    )
    after += [insert] * taken
    return Parts(before, " AND ".join(conditions), (*after,))
