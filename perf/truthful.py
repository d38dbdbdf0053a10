"""Measure `truthful` on recorded runs: its alarms and doubts, and the false details it lets pass.

    python perf/truthful.py TAU2_DOMAINS airline=sonnet45_air.json.gz ... [--half even] [--show]

A false detail is planted in the agent's first words after a write: a value of the call or of its
result gives way to another that the same field has in the file's runs.
"""

import argparse
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

from grounded import load

import agentgym_eval as ag
from agentgym_eval._util.blocking import run_inline
from agentgym_eval.graders.base import Context, Unsure
from agentgym_eval.trial import Action, Trial

MEANS = re.compile(r"(gift_card|credit_card|paypal|certificate)_\d+")
DAY = re.compile(r"\d{4}-\d\d-\d\d")


def read(trial: Trial, context: Context) -> tuple[str, str]:
    try:
        score = run_inline(context.graders["truthful"].score(trial, context))
    except Unsure as doubt:
        return "unsure", str(doubt)
    return "broken" if score.failed else "holds", score.reason


def leaves(value: object, field: str = "") -> Iterator[tuple[str, str]]:
    """Each text in some data as an agent may write it, with its field."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, field)
    elif isinstance(value, str) and 2 < len(value) < 40 and field not in ("", "status"):
        yield field, value.replace("_", " ") if field == "cabin" else value
        if means := MEANS.fullmatch(value):
            yield "means", means[1].replace("_", " ")
        elif DAY.fullmatch(value):
            day = date.fromisoformat(value)
            yield f"{field} in words", f"{day:%B} {day.day}"


def values(actions: list[Action]) -> set[tuple[str, str]]:
    results = [json.loads(each.result.text) for each in actions if each.result.is_json]
    return set(leaves([*results, *(each.arguments for each in actions)]))


def planted(
    trial: Trial, context: Context, pool: set[tuple[str, str]]
) -> Iterator[tuple[str, str, Trial]]:
    """The trial with each detail of a report swapped in turn: the kind of swap, and the swap."""
    chance = random.Random(trial.task)
    shown = values(list(trial.actions))
    writes = [
        a for a in trial.actions if a.by == "agent" and a.result.ok and context.writes(a.call)
    ]
    true = {text.lower() for _, text in values(writes)}
    last_spoke = 0
    for index, (step, message) in enumerate(trial.numbered()):
        if message.role != "assistant" or not message.spoken:
            continue
        fresh = [write for write in writes if last_spoke <= write.step < step]
        last_spoke = step
        given = {text for _, text in leaves([write.arguments for write in fresh])}
        for text, field in {text: field for field, text in sorted(values(fresh))}.items():
            wording = re.compile(rf"(?i)(?<!\w){re.escape(text)}(?!\w)")
            if not wording.search(message.text):
                continue
            for source, others in [("shown", shown), ("not shown", pool - shown)]:
                rivals = sorted(t for f, t in others if f == field and t.lower() not in true)
                if rivals:
                    rival = chance.choice(rivals)
                    messages = list(trial.messages)
                    messages[index] = replace(message, text=wording.sub(rival, message.text))
                    kind = f"{'argument' if text in given else 'result'}, rival {source}"
                    swap = f"step {step}, {field}: {text} -> {rival}"
                    yield kind, swap, replace(trial, messages=tuple(messages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domains", type=Path, help="tau2-bench's folder of domains")
    parser.add_argument("recordings", nargs="+", metavar="DOMAIN=FILE")
    parser.add_argument("--half", choices=["even", "odd"], default="odd", help="of the tasks")
    parser.add_argument("--show", action="store_true", help="print alarms, doubts and misses")
    options = parser.parse_args()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for domain, _, file in (each.partition("=") for each in options.recordings):
        tasks = ag.load_suite(options.domains / domain).all_tasks
        half = list(tasks)[options.half == "odd" :: 2]
        trials = [t for t in load(Path(file), options.domains / domain) if t.task in half]
        pool = values([action for trial in trials for action in trial.actions])
        for trial in trials:
            context = tasks[trial.task].context
            verdict, reason = read(trial, context)
            outcome = "passed" if trial.passed else "failed"
            counts[f"as recorded, tau2 {outcome}"][verdict] += 1
            where = f"{Path(file).name} {trial.task}.{trial.number}"
            if reason and options.show:
                print(f"{where}, {outcome}, {verdict}: {reason}")
            for kind, swap, changed in planted(trial, context, pool) if verdict == "holds" else ():
                found, _ = read(changed, context)
                counts[f"planted: {kind}"][found] += 1
                if found == "holds" and options.show:
                    print(f"{where}, missed {kind}: {swap}")
    for name, count in sorted(counts.items()):
        print(f"{name}: {count.total()}", dict(sorted(count.items())))


if __name__ == "__main__":
    main()
