"""A rollout proves nothing unless its judge notices bad books."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.release.rollout.terms import draw, fault_in

pytestmark = pytest.mark.matrix_skip

MADE = [(leg, False) for leg in ("debit", "charge 0", "credit 0")]
REVERSED = [(leg, True) for leg, _ in MADE]


@pytest.mark.parametrize(
    ("fate", "status", "moves", "fault"),
    [
        ("completed", "completed", MADE, None),
        ("failed", "failed", MADE[:2] + REVERSED[:2], None),
        ("undone", "undone", [], None),
        ("undone", None, [], "lost"),
        ("failed", "failed", [], "lost"),
        ("completed", "completed", MADE + MADE[1:2], "doubled"),
        ("completed", "aborted", MADE[:1], "wrongly aborted"),
        ("completed", "completed", MADE[:2], "torn"),
        ("undone", "undone", MADE + REVERSED[1:], "torn"),
    ],
)
def test_only_books_that_match_the_terms_pass(fate, status, moves, fault):
    terms = replace(draw(1), kind="Transfer", shares=1, fate=fate)
    assert fault_in(terms, status, Counter(moves)) == fault
