"""Drive the gate's own checks and the report's own intervals with simulated agents, and hold them
to their targets.

    python perf/gate_simulation.py [--builds 4000]
        [--only coverage,false-blocks,savings,others,undecided,outages,again]

Each build draws a new suite. The trials are coin flips; all that reads them is the product's code.
"""

import argparse
import itertools
import sys
import time
import zlib
from functools import partial
from statistics import fmean

import numpy as np
from scipy.special import expit, logit

from agentgym_eval import stats
from agentgym_eval.gate.checks import CRITICAL_TRIALS, UNDECIDED, Checks, Criteria, more_outages
from agentgym_eval.stats.paired import Tally

SHAPES = {
    "regression": lambda rng, n: np.where(
        rng.random(n) < 0.9, rng.uniform(0.95, 1, n), rng.uniform(0.7, 0.95, n)
    ),
    "capability": lambda rng, n: rng.beta(0.64, 0.86, n),
    "mixed": lambda rng, n: rng.choice([0.95, 0.8, 0.5], n),
}
CHANGES = {
    "none": lambda p: p,
    "broad": lambda p: p * 0.95,
    "broader": lambda p: p * 0.9,
    "logit": lambda p: expit(logit(p) - 0.5),
    "fifth": lambda p: np.where(np.arange(len(p)) % 5, p, 0),
    "half": lambda p: np.where(np.arange(len(p)) % 5, p, p / 2),
    "flaky": lambda p: p + 0.4 * (p.mean() - p),
    "one": lambda p: np.where(np.arange(len(p)) == p.argmax(), 0, p),
}
GRID = list(itertools.product(SHAPES, [10, 20, 50, 200], [1, 3, 4, 8]))
UNDECIDED_SHARE = 0.02
"""The mean share of undecided trials, on both sides, where they are in the mix.

Each task has its own share.
"""
missed = []


def target(name, value, *, least=None, most=None, form=".1%"):
    met = value >= least if most is None else value <= most
    goal = f"at least {least:{form}}" if most is None else f"at most {most:{form}}"
    print(f"{'ok    ' if met else 'MISSED'} {name}: {value:{form}} ({goal})", flush=True)
    if not met:
        missed.append(name)


def generator(*cell):
    return np.random.default_rng(zlib.crc32(repr(cell).encode(), arguments.seed))


class Coins:
    """An agent's trials, of which it counts those that were asked for."""

    def __init__(self, rng, rates, most):
        self._passes = np.zeros((len(rates), most + 1), dtype=np.int64)
        np.cumsum(rng.random((len(rates), most)) < rates[:, None], axis=1, out=self._passes[:, 1:])
        self._rows, self.played = np.arange(len(rates)), 0

    def __call__(self, wanted):
        self.played = np.maximum(self.played, wanted)
        return Tally(self._passes[self._rows, wanted], wanted.copy())


def task_shares(rng, mean, tasks):
    """How often something befalls each task's trials.

    Some tasks have far more of it than others.
    """
    return rng.beta(0.5, 0.5 * (1 - mean) / mean, tasks)


def simulate(
    builds,
    shape,
    tasks,
    trials,
    change="none",
    *,
    depth=None,
    k=None,
    heavy=1,
    interleave=False,
    undecided=0,
    **rules,
):
    """The share of builds that are blocked, and the candidate's mean trials.

    Variants of a cell meet the same coins.
    """
    rules, depth = Criteria(trials, k or min(trials, 4), **rules), depth or trials
    rng, deeper = (
        generator(shape, tasks, trials, change),
        generator(shape, tasks, trials, change, "deeper"),
    )
    weights, critical = np.where(np.arange(tasks) % 5, 1.0, heavy), np.zeros(tasks, dtype=bool)
    blocked = played = 0
    for _ in range(builds):
        rates, most = SHAPES[shape](rng, tasks), max(2 * trials, 12)
        flips = np.hstack(
            [rng.random((tasks, trials)), deeper.random((tasks, max(depth - trials, 0)))]
        )[:, :depth]
        decided = np.ones(tasks)  # an undecided trial does not pass
        if undecided:
            decided, most = 1 - task_shares(rng, undecided, tasks), CRITICAL_TRIALS
        candidate, rates = Coins(rng, CHANGES[change](rates) * decided, most), rates * decided
        fresh = Coins(deeper, rates, most) if interleave else None
        history = (flips < rates[:, None]).astype(np.int8)
        history[flips >= decided[:, None]] = UNDECIDED
        blocked += Checks(rules, history, weights, critical, candidate, fresh).run() is not None
        played += candidate.played.sum()
    return blocked / builds, played / builds


def coverage(builds):
    covered, narrowest = {}, 1
    for shape, tasks, trials in GRID:
        rng, top = generator("coverage", shape, tasks, trials), min(trials, 4)
        everyone = SHAPES[shape](rng, 1_000_000)
        truths = {("pass^", k): (everyone**k).mean() for k in {1, top}}
        truths |= {("pass@", top): 1 - ((1 - everyone) ** top).mean()} if top > 1 else {}
        hits = dict.fromkeys(truths, 0)
        for _ in range(builds):
            counts = [
                (passed, trials)
                for passed in rng.binomial(trials, SHAPES[shape](rng, tasks)).tolist()
            ]
            curves = {
                "pass^": stats.pass_hat(counts, top),
                "pass@": top > 1 and stats.pass_at(counts, top),
            }
            for (curve, k), truth in truths.items():
                found = curves[curve][k]
                hits[curve, k] += found.low <= truth <= found.high
                narrowest = min(narrowest, found.high - found.low)
        covered |= {f"{c}{k}, {shape} {tasks}x{trials}": n / builds for (c, k), n in hits.items()}
    worst = min(covered, key=covered.get)
    target(f"coverage, worst of {len(covered)} cells ({worst})", covered[worst], least=0.935)
    target("narrowest interval", narrowest, least=0.001, form=".3f")


def false_blocks(builds, undecided=0):
    for name, sequential in [("fixed", False), ("sequential", True)]:
        rates = {
            cell: simulate(builds, *cell, sequential=sequential, undecided=undecided)[0]
            for cell in GRID
        }
        for cells, most in [(GRID, 0.06), ([cell for cell in GRID if cell[1] == 50], 0.055)]:
            worst = max(cells, key=rates.get)
            where = "worst of {} cells ({} {}x{})".format(len(cells), *worst)
            target(f"false blocks, {name}, {where}", rates[worst], most=most, form=".2%")


def savings(builds, undecided=0):
    mixed = partial(simulate, undecided=undecided)
    regressions = [
        (s, c)
        for s in SHAPES
        for c in CHANGES
        if c not in ("none", "one") and (s, c) != ("regression", "flaky")
    ]
    cells = [*regressions, *((shape, "one") for shape in SHAPES)]
    fixed = {(s, c): mixed(builds // 2, s, 50, 8, c, sequential=False)[0] for s, c in cells}
    target(
        "fixed, one task of 50 breaks, worst shape",
        min(fixed[s, "one"] for s in SHAPES),
        least=0.93,
    )
    target(
        "fixed, a fifth of the tasks break, worst shape",
        min(fixed[s, "fifth"] for s in SHAPES),
        least=0.9,
    )
    target(
        "fixed, every rate falls 5% on a regression suite", fixed["regression", "broad"], least=0.88
    )
    for depth, clean_saving, regressed_saving in [(8, 2.2, 1.6), (32, 3.0, 2.5)]:
        name = f"sequential, baseline of {depth}"
        clean = [mixed(builds, shape, 50, 8, depth=depth) for shape in SHAPES]
        found = {(s, c): mixed(builds // 2, s, 50, 8, c, depth=depth) for s, c in cells}
        print(
            f"       {name}, trials of a clean build: "
            f"{', '.join(f'{trials:.0f}' for _, trials in clean)}"
        )
        target(f"{name}, false blocks", max(rate for rate, _ in clean), most=0.055, form=".2%")
        target(
            f"{name}, times fewer trials, clean",
            400 / max(n for _, n in clean),
            least=clean_saving,
            form=".2f",
        )
        regressed = 400 / fmean(found[cell][1] for cell in regressions)
        target(
            f"{name}, times fewer trials, regressed", regressed, least=regressed_saving, form=".2f"
        )
        target(
            f"{name}, one task of 50 breaks", min(found[s, "one"][0] for s in SHAPES), least=0.93
        )
        lost = {cell: fixed[cell] - found[cell][0] for cell in regressions}
        worst = max(lost, key=lost.get)
        target(
            f"{name}, power lost, worst ({' '.join(worst)}; mean {fmean(lost.values()):.1%})",
            lost[worst],
            most=0.03,
        )


def others(builds):
    """Settings that the boundaries were not tuned on."""
    for name, tasks, trials, options in [
        ("k = 1", 35, 6, {"k": 1}),
        ("k = 8", 80, 8, {"k": 8}),
        ("5 tasks of 16 trials", 5, 16, {}),
        ("a baseline of 2", 50, 8, {"depth": 2}),
        ("a baseline of 100", 30, 4, {"depth": 100}),
        ("a fifth of the tasks weighing 5", 50, 8, {"heavy": 5}),
        ("interleaved", 50, 8, {"interleave": True}),
        ("a margin of 0.05", 50, 8, {"margin": 0.05}),
    ]:
        worst = max(simulate(builds, shape, tasks, trials, **options)[0] for shape in SHAPES)
        target(f"false blocks, {name}", worst, most=0.06, form=".2%")
    rng, everything, blocked = generator("critical"), np.ones(10, dtype=bool), 0
    for _ in range(builds):
        coins = Coins(rng, np.full(10, 0.97), CRITICAL_TRIALS)
        finding = Checks(
            Criteria(8, 4), np.ones((10, 8), dtype=np.int8), np.ones(10), everything, coins
        ).run()
        blocked += finding is not None and finding.check == "critical"
    target(
        "false blocks by the rule for 10 critical tasks at 0.97",
        blocked / builds,
        most=0.005,
        form=".2%",
    )


def with_undecided(builds):
    print(f"With {UNDECIDED_SHARE:.0%} of trials undecided on both sides:")
    savings(builds, UNDECIDED_SHARE)
    false_blocks(builds, UNDECIDED_SHARE)


def held_for_outages(builds, tasks, trials, before, after, interleave=False):
    """Of builds that pass the other checks, the share that is held for its reported outages.

    Two tasks are critical.
    """
    rng, held, examined = generator("outages", tasks, trials, before, after, interleave), 0, 0
    critical, full = np.arange(tasks) < 2, np.full(tasks, trials)
    while examined < builds:
        rates = np.where(critical, 1, SHAPES["regression"](rng, tasks))
        history = (rng.random((tasks, trials)) < rates[:, None]).astype(np.int8)
        checks = Checks(
            Criteria(trials, min(trials, 4)),
            history,
            np.ones(tasks),
            critical,
            Coins(rng, rates, 40),
        )
        if checks.run():
            continue
        shares = task_shares(rng, before, tasks) if before else np.zeros(tasks)
        old, new = (
            Coins(rng, 1 - shares, 40),
            Coins(rng, (1 - shares) * (1 - after) / (1 - before), 40),
        )
        stored = old(full)
        held += (
            more_outages(checks, new, old if interleave else lambda _, stored=stored: stored)
            is not None
        )
        examined += 1
    return held / builds


def outages(builds):
    cells = [
        (*size, share)
        for size in [(10, 8), (20, 3), (50, 8), (200, 4)]
        for share in [0.01, 0.05, 0.2]
    ]
    rates = {cell: held_for_outages(builds, *cell, cell[-1]) for cell in cells}
    worst = max(rates, key=rates.get)
    where = "worst of {} cells ({}x{} at {:.0%})".format(len(cells), *worst)
    target(f"false alarms for reported outages, {where}", rates[worst], most=0.015, form=".2%")
    rate = held_for_outages(builds, 50, 8, 0.05, 0.05, interleave=True)
    target("false alarms for reported outages, interleaved", rate, most=0.015, form=".2%")
    for before, after in [(0, 0.03), (0, 0.05), (0, 0.1), (0.05, 0.15)]:
        rate = held_for_outages(builds // 2, 50, 8, before, after)
        print(
            f"       reported outages rise from {before:.0%} to {after:.0%} at 50x8, "
            f"and are caught: {rate:.1%}"
        )


def again(builds):
    """A gate stops after two rounds and the tree changes, so the next must clear all trials and its
    own alone.
    """
    blocked = dict.fromkeys(SHAPES, 0)
    for shape in SHAPES:
        rng, stopped = generator("again", shape), np.full(50, 2)
        for _ in range(builds):
            rates = SHAPES[shape](rng, 50)
            history, whole = (
                (rng.random((50, 8)) < rates[:, None]).astype(np.int8),
                Coins(rng, rates, 18),
            )

            def own(wanted, whole=whole, stopped=stopped):
                return Tally(whole(wanted + stopped).passed - whole(stopped).passed, wanted.copy())

            each = (
                Checks(Criteria(8, 4), history, np.ones(50), np.zeros(50, dtype=bool), draw)
                for draw in [whole, own]
            )
            blocked[shape] += any(checks.run() for checks in each)
    target(
        "false blocks after a stop and a change of the tree",
        max(blocked.values()) / builds,
        most=0.1,
        form=".2%",
    )


if __name__ == "__main__":
    parts = {
        "savings": savings,
        "false-blocks": false_blocks,
        "coverage": coverage,
        "others": others,
    }
    parts |= {"undecided": with_undecided, "outages": outages, "again": again}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--builds", type=int, default=4000, help="for each cell; half as many for a regression"
    )
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    for part in arguments.only.split(","):
        parts[part](arguments.builds)
    print(f"{len(missed)} targets missed, in {time.process_time():.0f} s of CPU time")
    sys.exit(bool(missed))
