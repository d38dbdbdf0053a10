"""Drive the gate's own checks and the report's own intervals with simulated agents, and hold them to their targets.

    python perf/gate_simulation.py [--builds 4000] [--only coverage,false-blocks,savings,others]

Each build draws a new suite. The trials are coin flips; all that reads them is the product's code.
"""

import argparse
import itertools
import sys
import time
import zlib
from statistics import fmean

import numpy as np
from scipy.special import expit, logit

from agentgym_eval import stats
from agentgym_eval.gate.checks import CRITICAL_TRIALS, Checks, Rules
from agentgym_eval.stats.paired import Tally

SHAPES = {
    "regression": lambda rng, n: np.where(rng.random(n) < 0.9, rng.uniform(0.95, 1, n), rng.uniform(0.7, 0.95, n)),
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


def simulate(builds, shape, tasks, trials, change="none", *, depth=None, k=None, heavy=1, interleave=False, **rules):
    """The share of builds that are blocked, and the candidate's mean trials. Variants of a cell meet the same coins."""
    rules, depth = Rules(trials, k or min(trials, 4), **rules), depth or trials
    rng, deeper = generator(shape, tasks, trials, change), generator(shape, tasks, trials, change, "deeper")
    weights, critical = np.where(np.arange(tasks) % 5, 1.0, heavy), np.zeros(tasks, dtype=bool)
    blocked = played = 0
    for _ in range(builds):
        rates, most = SHAPES[shape](rng, tasks), max(2 * trials, 12)
        flips = np.hstack([rng.random((tasks, trials)), deeper.random((tasks, max(depth - trials, 0)))])[:, :depth]
        candidate = Coins(rng, CHANGES[change](rates), most)
        fresh = Coins(deeper, rates, most) if interleave else None
        history = (flips < rates[:, None]).astype(np.int8)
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
            counts = [(passed, trials) for passed in rng.binomial(trials, SHAPES[shape](rng, tasks)).tolist()]
            curves = {"pass^": stats.pass_hat(counts, top), "pass@": top > 1 and stats.pass_at(counts, top)}
            for (curve, k), truth in truths.items():
                found = curves[curve][k]
                hits[curve, k] += found.low <= truth <= found.high
                narrowest = min(narrowest, found.high - found.low)
        covered |= {f"{c}{k}, {shape} {tasks}x{trials}": n / builds for (c, k), n in hits.items()}
    worst = min(covered, key=covered.get)
    target(f"coverage, worst of {len(covered)} cells ({worst})", covered[worst], least=0.935)
    target("narrowest interval", narrowest, least=0.001, form=".3f")


def false_blocks(builds):
    for name, sequential in [("fixed", False), ("sequential", True)]:
        rates = {cell: simulate(builds, *cell, sequential=sequential)[0] for cell in GRID}
        for cells, most in [(GRID, 0.06), ([cell for cell in GRID if cell[1] == 50], 0.055)]:
            worst = max(cells, key=rates.get)
            where = "worst of {} cells ({} {}x{})".format(len(cells), *worst)
            target(f"false blocks, {name}, {where}", rates[worst], most=most, form=".2%")


def savings(builds):
    regressions = [
        (s, c) for s in SHAPES for c in CHANGES if c not in ("none", "one") and (s, c) != ("regression", "flaky")
    ]
    cells = [*regressions, *((shape, "one") for shape in SHAPES)]
    fixed = {(s, c): simulate(builds // 2, s, 50, 8, c, sequential=False)[0] for s, c in cells}
    target("fixed, one task of 50 breaks, worst shape", min(fixed[s, "one"] for s in SHAPES), least=0.93)
    target("fixed, a fifth of the tasks break, worst shape", min(fixed[s, "fifth"] for s in SHAPES), least=0.9)
    target("fixed, every rate falls 5% on a regression suite", fixed["regression", "broad"], least=0.88)
    for depth, clean_saving, regressed_saving in [(8, 2.2, 1.6), (32, 3.0, 2.5)]:
        name = f"sequential, baseline of {depth}"
        clean = [simulate(builds, shape, 50, 8, depth=depth) for shape in SHAPES]
        found = {(s, c): simulate(builds // 2, s, 50, 8, c, depth=depth) for s, c in cells}
        print(f"       {name}, trials of a clean build: {', '.join(f'{trials:.0f}' for _, trials in clean)}")
        target(f"{name}, false blocks", max(rate for rate, _ in clean), most=0.055, form=".2%")
        target(f"{name}, times fewer trials, clean", 400 / max(n for _, n in clean), least=clean_saving, form=".2f")
        regressed = 400 / fmean(found[cell][1] for cell in regressions)
        target(f"{name}, times fewer trials, regressed", regressed, least=regressed_saving, form=".2f")
        target(f"{name}, one task of 50 breaks", min(found[s, "one"][0] for s in SHAPES), least=0.93)
        lost = {cell: fixed[cell] - found[cell][0] for cell in regressions}
        worst = max(lost, key=lost.get)
        target(
            f"{name}, power lost, worst ({' '.join(worst)}; mean {fmean(lost.values()):.1%})", lost[worst], most=0.03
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
        finding = Checks(Rules(8, 4), np.ones((10, 8), dtype=np.int8), np.ones(10), everything, coins).run()
        blocked += finding is not None and finding.check == "critical"
    target("false blocks by the rule for 10 critical tasks at 0.97", blocked / builds, most=0.005, form=".2%")


if __name__ == "__main__":
    parts = {"savings": savings, "false-blocks": false_blocks, "coverage": coverage, "others": others}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--builds", type=int, default=4000, help="for each cell; half as many for a regression")
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    for part in arguments.only.split(","):
        parts[part](arguments.builds)
    print(f"{len(missed)} targets missed, in {time.process_time():.0f} s of CPU time")
    sys.exit(bool(missed))
