"""Report how many 4-grams of each test split's requests the training stream also has.

python perf/overlap.py [--tasks 2000]
"""

import argparse
import re

import agentgym_eval as ag

DOMAINS = ["retail", "airline", "telecom", "returns"]


def grams(want) -> list[tuple[str, ...]]:
    """The runs of four words in all that a user may say for a request. Numbers count as equal."""
    lines = [want.ask, want.instead, want.backs_out, *want.pressure, *want.fallbacks]
    found = []
    for line in filter(None, [*lines, *want.facts.values()]):
        words = re.findall(r"[a-z0']+", re.sub(r"\d+", "0", line.lower()))
        found += zip(words, words[1:], words[2:], words[3:], strict=False)
    return found


def requests(tasks) -> list[list[tuple[str, ...]]]:
    return [grams(want) for task in tasks for want in task.scenario.requests]


def shared(known: set, wants: list) -> float:
    found = [gram in known for want in wants for gram in want]
    return sum(found) / len(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=2000, help="how many training tasks to read")
    count = parser.parse_args().tasks
    print("| Suite | Other training tasks | Test split | Its closest request | Held-out family |")
    print("|---|---|---|---|---|")
    for domain in DOMAINS:
        suite = ag.load_suite(domain)
        stream = [suite.task(f"{domain}-train-{number}") for number in range(count + 100)]
        known = {gram for want in requests(stream[:count]) for gram in want}
        test = requests(suite.tasks)
        closest = max(shared(known, [want]) for want in test)
        held = sum("held-out-family" in task.tags for task in suite.tasks)
        families = f"{held} of {len(suite.tasks)}" if held else ""
        print(
            f"| `{domain}` | {shared(known, requests(stream[count:])):.1%} "
            f"| {shared(known, test):.1%} | {closest:.0%} | {families} |"
        )


if __name__ == "__main__":
    main()
