"""A chaos run proves nothing unless its judge notices bad books."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.chaos.audit import judge
from tests.chaos.terms import draw

pytestmark = pytest.mark.matrix_skip

PLAIN = replace(draw(1, 0), kind="Transfer", shares=1, fails_at=None, cancelled=False)
DECLINED = replace(PLAIN, fails_at="credit 0")
CANCELLED = replace(PLAIN, cancelled=True)
MADE = [(leg, "made") for leg in PLAIN.legs]
REVERSED = [(leg, "reversed") for leg in PLAIN.legs]


@pytest.mark.parametrize(
    ("terms", "moves", "outcome"),
    [
        (PLAIN, MADE, "settled"),
        (DECLINED, MADE[:2] + REVERSED[:2], "rolled back"),
        (CANCELLED, [], "rolled back"),
        (PLAIN, [], "lost"),
        (DECLINED, [], "lost"),
        (PLAIN, MADE + REVERSED, "lost"),
        (replace(PLAIN, kind="DelayedTransfer"), MADE, "lost"),
        (PLAIN, MADE + MADE[:1], "doubled"),
        (CANCELLED, MADE + REVERSED + REVERSED[1:2], "doubled"),
        (PLAIN, MADE[:2], "torn"),
        (CANCELLED, REVERSED[:1], "torn"),
        (CANCELLED, MADE, "torn"),
    ],
)
def test_only_books_that_match_the_terms_pass(terms, moves, outcome):
    found, problem = judge(terms, Counter(moves))
    assert found == outcome
    assert (problem is None) == (outcome in ("settled", "rolled back"))
