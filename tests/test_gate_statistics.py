import itertools
from math import comb, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact, norm, ttest_1samp

from agentgym_eval.gate.checks import FAILED, PASSED, UNDECIDED, Alarm, Checks, Criteria
from agentgym_eval.stats import paired, pass_hat
from agentgym_eval.stats.planning import Pilot, Variance
from agentgym_eval.stats.sequential import schedule

side = st.integers(0, 4).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def tally(counts):
    return paired.Tally(*np.array(counts).T)


def test_the_suite_test_gives_a_known_value():
    base, candidate = (
        tally([(c, 8) for c in passes]) for passes in ([8, 8, 7, 6, 8], [8, 5, 6, 6, 4])
    )
    assert paired.suite_test(base, candidate, 4, np.ones(5)).exact == pytest.approx(
        0.012938, abs=1e-6
    )


@given(
    st.lists(st.tuples(side, side, st.sampled_from([0.5, 1, 5])), min_size=1, max_size=4),
    st.integers(1, 4),
)
def test_the_suite_test_equals_counting_every_split(tasks, k):
    splits, observed, mean_weight = [], 0, np.mean([weight for *_, weight in tasks])
    for (b, nb), (c, nc), weight in tasks:
        points = max(
            round(
                2 * (1 + k * ((b + c) / max(nb + nc, 1)) ** (k - 1)) * weight * (1 / mean_weight)
            ),
            1,
        )
        chances = {
            x: comb(nc, x) * comb(nb, b + c - x) / comb(nb + nc, b + c) for x in range(b + c + 1)
        }
        splits.append([(points * x, chance) for x, chance in chances.items() if chance])
        observed += points * c
    expected = sum(
        prod(p for _, p in s)
        for s in itertools.product(*splits)
        if sum(x for x, _ in s) <= observed
    )
    base, candidate, weights = zip(*tasks, strict=True)
    found = paired.suite_test(tally(base), tally(candidate), k, np.array(weights, dtype=float))
    assert found.exact == pytest.approx(expected, abs=1e-9)


def test_one_task_and_the_t_interval_agree_with_scipy():
    assert paired.task_test(7, 8, 3, 12) == pytest.approx(
        fisher_exact([[3, 9], [7, 1]], alternative="less").pvalue
    )
    differences = np.array([0.5, -0.25, 0, 0, 0.75])
    reach = ttest_1samp(differences, 0).confidence_interval().high - differences.mean()
    assert paired.paired_t(differences, np.ones(5)) == pytest.approx(reach)


def test_the_task_is_the_unit_so_copied_trials_narrow_nothing():
    counts = [(8, 8)] * 30 + [(5, 8)] * 15 + [(0, 8)] * 5
    once, twice = pass_hat(counts, 1)[1], pass_hat([(2 * c, 2 * n) for c, n in counts], 1)[1]
    assert once == twice
    assert pass_hat([(3, 4)], 2)[2].value == 0.5
    estimate = pass_hat([(1, 1)] * 17 + [(0, 1)] * 3, 1)[1]
    assert (estimate.low, estimate.high) == pytest.approx((0.621, 0.968), abs=1e-3)


def test_uneven_weights_move_the_mean_and_widen_the_interval():
    counts = [(1, 1)] * 9 + [(0, 1)]
    even, uneven = pass_hat(counts, 1, [3] * 10)[1], pass_hat(counts, 1, [1] * 9 + [9])[1]
    assert (even.value, even.low) == pytest.approx((0.9, pass_hat(counts, 1)[1].low))
    assert uneven.value == 0.5
    assert uneven.high - uneven.low > even.high - even.low


@pytest.mark.parametrize(
    ("trials", "depth"), [(1, 1), (3, 3), (8, 8), (8, 32), (8, 2), (4, 200), (8, None), (50, 50)]
)
def test_all_looks_together_spend_five_percent_on_normal_scores(trials, depth):
    looks = schedule(trials, depth)
    information = np.array([1 / (1 / look.rounds + 1 / (depth or look.rounds)) for look in looks])
    steps = np.random.default_rng(0).normal(size=(40_000, len(looks))) * np.sqrt(
        np.diff(information, prepend=0)
    )
    z = steps.cumsum(axis=1) / np.sqrt(information)
    block = z >= norm.isf([look.block for look in looks])
    stop = (block | (z <= norm.isf([look.clear for look in looks]))).argmax(axis=1)
    assert block[np.arange(len(z)), stop].mean() == pytest.approx(0.05, abs=0.004)


def test_an_agent_set_against_itself_is_blocked_within_the_stated_rate():
    rng, rates, blocked = np.random.default_rng(0), np.array([1, 0.6] * 10)[:, None], 0
    for _ in range(1000):
        flips = rng.random((20, 16)) < rates

        def draw(wanted, flips=flips):
            return paired.Tally(
                (flips & (np.arange(16) < wanted[:, None])).sum(axis=1), wanted.copy()
            )

        history = (rng.random((20, 8)) < rates).astype(np.int8)
        checks = Checks(Criteria(8, 4), history, np.ones(20), np.zeros(20, dtype=bool), draw)
        blocked += checks.run() is not None
    assert 20 <= blocked <= 60
    assert 0.1 < checks.detectable < 0.3


def test_undecided_trials_in_the_baseline_do_not_hide_that_a_task_collapsed():
    def examine(rest):
        history = np.full((50, 8), PASSED, dtype=np.int8)
        history[0, :2], history[1:, :3] = rest, FAILED
        asked = []

        def draw(wanted):
            asked.append(wanted[0])
            return paired.Tally(wanted * (np.arange(50) > 0), wanted.copy())

        return Checks(
            Criteria(8, 4), history, np.ones(50), np.zeros(50, dtype=bool), draw
        ).run(), max(asked)

    run = next(
        n
        for n in range(12, 40)
        if fisher_exact([[0, n], [6, 2]], alternative="less").pvalue <= 0.01 / 50
    )
    assert examine(UNDECIDED) == (Alarm("collapse", (0,)), run)
    assert examine(FAILED)[0] is None


def test_the_planner_matches_known_sizes_and_its_two_directions_agree():
    pilot = Pilot(0.64, 0.86)
    assert [
        pilot.detectable_drop(*size, 4) for size in [(20, 4), (50, 8), (200, 8)]
    ] == pytest.approx([0.16, 0.08, 0.04], abs=0.01)
    assert pilot.tasks_to_detect(pilot.detectable_drop(50, 8, 4), 8, 4) == 50
    assert pilot.tasks_to_measure(0.05, 8, 4) == pytest.approx(150, abs=5)
    assert pilot.detectable_drop(2, 4, 4) is pilot.tasks_to_detect(0.5, 8, 4) is None


def test_variance_is_put_where_it_comes_from():
    assert Variance.of(tally([(8, 8), (0, 8)] * 5)).task_share == 1
    assert Variance.of(tally([(4, 8)] * 10)).task_share == 0
    assert Variance.of(tally([(1, 1), (0, 1)])) is None
