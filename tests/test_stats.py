from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentgym_eval.stats import Estimate, pass_at, pass_hat

counts = st.lists(
    st.integers(1, 9).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))), min_size=1
)


@pytest.mark.parametrize(
    ("tasks", "k", "expected"),
    [
        ([(1, 1)] * 50, 1, (1, 0.9289, 1)),
        ([(1, 1)] * 24 + [(0, 1)] * 6, 1, (0.8, 0.6143, 0.9229)),
        ([(8, 8)] * 5, 1, (1, 0.4782, 1)),
        ([(0, 1)] * 5, 1, (0, 0, 0.5218)),
        (
            [(c, 4) for c, n in enumerate([14, 12, 10, 4, 10]) for _ in range(n)],
            2,
            (0.2733, 0.1700, 0.4012),
        ),
    ],
)
def test_known_intervals(tasks, k, expected):
    estimate = pass_hat(tasks, k)[k]
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx(expected, abs=1e-4)


def test_k_above_the_scored_trials_is_undefined():
    assert pass_at([(0, 3)], 4)[4] == pass_hat([(3, 3)], 4)[4] == Estimate(None, None, None, 0)


@given(counts, st.integers(1, 9))
def test_estimates_follow_the_formula_and_lie_inside_an_interval_with_width(tasks, k):
    enough = [(c, n) for c, n in tasks if n >= k]
    every = [comb(c, k) / comb(n, k) for c, n in enough]
    some = [1 - comb(n - c, k) / comb(n, k) for c, n in enough]
    for estimate, scores in [(pass_hat(tasks, k)[k], every), (pass_at(tasks, k)[k], some)]:
        assert estimate.tasks == len(scores)
        if scores:
            assert estimate.value == pytest.approx(sum(scores) / len(scores))
            assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
            assert estimate.low < estimate.high
