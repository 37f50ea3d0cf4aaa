"""How hard these tests try. By default they are quick, and seeded.

REACTOR_CASES=10000 draws that many reactors for each generated test, and tries every fault and race
at every statement. It also shrinks a failing case. REACTOR_SEED picks other reactors.
"""

import os

import pytest
from hypothesis import HealthCheck, Phase, seed, settings, strategies

CASES = int(os.environ.get("REACTOR_CASES", "0"))
THOROUGH = bool(CASES)
#: Hypothesis draws only its seed. Ranges that depend on a run's timing would look flaky to it.
DICE = strategies.randoms(use_true_random=True)

marks = [pytest.mark.django_db(transaction=True), *[pytest.mark.timeout(0)] * THOROUGH]


def examples(quick):
    chosen = settings(
        max_examples=CASES or quick,
        deadline=None,
        database=None,
        # Shrinking takes minutes.
        phases=[Phase.generate, *[Phase.shrink] * THOROUGH],
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(int(os.environ.get("REACTOR_SEED", "0")))(chosen(test))
