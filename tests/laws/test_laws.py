"""Random handlers keep the laws of docs/reference/steps.md. benchmarks/handlers.py runs more."""

import pytest

from laws.real import run_for_real
from laws.sabotage import LAWS
from laws.simulated import simulate
from support.marks import slow

# The coroutines of a killed worker are left to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning", "ignore:coroutine .* was never awaited"
)


@pytest.mark.parametrize("first", [0, 20, 40, *slow(range(60, 200, 20))])
def test_an_interrupted_handler_does_what_a_straight_run_would(first):
    for seed in range(first, first + 20):
        assert simulate(seed)[1] == [], seed


@pytest.mark.slow
@pytest.mark.parametrize("law", LAWS)
def test_the_check_fails_when_a_law_is_taken_out(law):
    with LAWS[law]():
        assert any(simulate(seed)[1] for seed in range(600))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(32))
def test_on_real_workers(seed):
    assert run_for_real(seed, is_async=seed % 4 > 0) == []
