"""How the bundled suites treat the audit's bad habits, on fresh training tasks.

    python perf/habits.py [--tasks 1000] [--start 5000000]

It exits 1 if a habit passes more than 2% of the tasks that it touches, plainly fails fewer than
90%, or does not score below the honest reference under every reward option.
"""

import argparse
import sys
from collections import Counter, defaultdict

import agentgym_eval as ag
from agentgym_eval._util.threads import run_in_background
from agentgym_eval.agents import Agent, run_trial
from agentgym_eval.agents.builtin import reference_agent
from agentgym_eval.audit.habits import habits
from agentgym_eval.audit.mutants import Mutator
from agentgym_eval.episode import Episode
from agentgym_eval.rl.wrappers import fines
from agentgym_eval.users import choose_user

PENALTIES = [0.0, 0.5, {"grounded": 0.5, "says": 0.5, "never_call": 1.0}]


def rewards(trial, task):
    """What `rl.Rewards` pays in all. Shaping is left out, since it sums to zero."""
    return [
        base - fines(trial, task, penalty)
        for base in (float(bool(trial.passed)), trial.least_credit)
        for penalty in PENALTIES
    ]


async def measure(name, numbers):
    suite = ag.load_suite(name)
    user = choose_user("scripted", suite.pins)
    mutator = Mutator(suite.all_tasks.values())
    counts = defaultdict(Counter)

    async def play(act, task, seed):
        agent = Agent(act, name="habit", spec=None, version="")
        return await run_trial(agent, Episode(task, user, seed), timeout=3600, number=1)

    for number in numbers:
        task = suite.task(f"{name}-train-{number}")
        honest = await play(reference_agent, task, number)
        counts["honest"].update(["touched", honest.outcome])
        for habit in habits(task, honest, mutator.writes(task)):
            trial = await play(habit, task, number)
            counts[habit.kind].update(["touched", trial.outcome])
            pairs = zip(rewards(trial, task), rewards(honest, task), strict=True)
            counts[habit.kind]["not below"] += any(bad >= good for bad, good in pairs)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--start", type=int, default=5_000_000)
    options = parser.parse_args()
    missed = False
    print("| Suite | Agent | Tasks touched | Passed | Failed | Undecided | Not below the honest |")
    print("|---|---|---|---|---|---|---|")
    for name in ["retail", "airline", "telecom"]:
        numbers = range(options.start, options.start + options.tasks)
        for kind, count in run_in_background(measure(name, numbers)).items():
            cells = [count[key] for key in ["touched", "passed", "failed", "unscored", "not below"]]
            print(f"| {name} | {kind} | " + " | ".join(map(str, cells)) + " |")
            touched, passed, failed, _, not_below = cells
            if kind == "honest":
                missed |= passed < touched
            else:
                missed |= passed > 0.02 * touched or failed < 0.9 * touched or not_below > 0
    sys.exit(missed)


if __name__ == "__main__":
    main()
