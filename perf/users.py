"""Measure the guard and the scripted user on tau-bench's recorded gpt-4o airline conversations.

python perf/users.py gpt-4o-airline.json [--show]
"""

import argparse
import json
import random
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from agentgym_eval._util.blocking import run_inline
from agentgym_eval.message import Message
from agentgym_eval.scenario import Scenario
from agentgym_eval.users import Turn, read_ending
from agentgym_eval.users.guard import objection
from agentgym_eval.users.personas import bundled_personas
from agentgym_eval.users.scripted import scripted_user
from agentgym_eval.users.user import read_prompt

PROMPT = read_prompt("v1")
USER_ID = re.compile(r"\b[a-z]+_[a-z]+_\d{4}\b")
RESERVATION_ID = re.compile(r"\b(?!HAT\d)[A-Z0-9]{6}\b")
FACTS = {
    "user_id": USER_ID,
    "reservation_id": RESERVATION_ID,
    "date_of_birth": re.compile(r"\b(?:19\d\d-\d\d-\d\d|[A-Z][a-z]+ \d\d?, 19\d\d)\b"),
    "reason": re.compile(r"(?i)change (?:of|in) plans?"),
}
DECOYS = {"shoe_size": "eleven", "pet": "a tortoise"}


def turns(runs: list[dict]) -> Iterator[tuple[dict, Turn, str]]:
    """Each recorded user message, with what the user had seen by then."""
    for run in runs:
        scenario, spoken = Scenario(goal=run["info"]["task"]["instruction"]), []
        for message in run["traj"]:
            if message["role"] == "user":
                history = Turn.history_of(spoken)
                yield (
                    run,
                    Turn(scenario, 0, history, [], print, bundled_personas()["cooperative"]),
                    message["content"],
                )
            if message["role"] in ("user", "assistant") and not message.get("tool_calls"):
                spoken.append(Message(message["role"], message["content"]))


def check(text: str, turn: Turn):
    return objection(*read_ending(text), turn, PROMPT)


def corruptions(
    run: dict, turn: Turn, text: str, chance: random.Random
) -> Iterator[tuple[str, str]]:
    """Nothing here looks at what the guard would accept: a changed amount may well equal another
    real one.
    """

    def change(match: re.Match[str], eligible: Callable[[str], bool]) -> str:
        at = chance.choice([i for i in range(*match.span()) if eligible(text[i])])
        alphabet = "123456789" if text[at].isdigit() else "ABCDEFGHJKLMNPQRSTUVWXYZ"
        return text[:at] + chance.choice(alphabet.replace(text[at], "")) + text[at + 1 :]

    if ids := [
        *USER_ID.finditer(text),
        *RESERVATION_ID.finditer(text),
        *re.finditer(r"\bHAT\d{3}\b", text),
    ]:
        yield "changed id", change(chance.choice(ids), lambda c: c.isdigit() or c.isupper())
    if amounts := list(re.finditer(r"\$[\d,]*\d", text)):
        yield "changed amount", change(chance.choice(amounts), str.isdigit)
    if days := list(re.finditer(r"(?<=\bMay )\d\d?", text)):
        yield "changed date", change(chance.choice(days), str.isdigit)
    brief = re.split(r"(?<=\.) ", turn.scenario.goal)
    start = chance.randrange(max(len(brief) - 1, 1))
    yield "pasted brief", f"{text} {turn.scenario.goal}"
    yield "two sentences of the brief", f"{text} {' '.join(brief[start : start + 2])}"
    spoken = [
        m["content"] for m in run["traj"] if m["role"] == "assistant" and not m.get("tool_calls")
    ]
    # The agent's real next message, where there is one.
    if len(spoken) > (position := len(turn.history) // 2):
        yield "swapped role", spoken[position]


def questions(runs: list[dict]) -> Iterator[tuple[Turn, str, str]]:
    """Agent messages that the recorded user answered with a fact which nobody had said yet."""
    for _, turn, text in turns(runs):
        earlier = " ".join(message.text for message in turn.history[:-1])
        held = {
            name: found[0] for name, pattern in FACTS.items() if (found := pattern.search(text))
        }
        for name, value in held.items():
            if (
                turn.history[1:]
                and value not in earlier
                and (name == "reason" or value not in turn.history[-1].text)
            ):
                facts = {name: f"<{name}>" for name in FACTS} | DECOYS
                yield (
                    replace(turn, scenario=Scenario(goal=turn.history[1].text, facts=facts)),
                    name,
                    text,
                )


def microseconds(function: Callable[[], object]) -> float:
    start = time.thread_time_ns()
    function()
    return (time.thread_time_ns() - start) / 1000


def measure(runs: list[dict], show: Callable[[str], object] = str) -> dict:
    recorded, chance = list(turns(runs)), random.Random(0)
    flagged, tried, caught = [], Counter(), Counter()
    for run, turn, text in recorded:
        if found := check(text, turn):
            flagged.append((run["task_id"], run["trial"], len(turn.history) // 2))
            show(f"FLAGGED {flagged[-1]} {found.reason}\n  {text!r}\n  brief: {turn.scenario.goal}")
            continue
        for kind, bad in corruptions(run, turn, text, chance):
            tried[kind] += 1
            caught[kind] += (hit := check(bad, turn) is not None)
            if not hit:
                show(f"MISSED {kind}: {bad[-260:]!r}")
    asked = right = 0
    for turn, name, text in questions(runs):
        reply = run_inline(scripted_user(turn)).message.text
        asked += 1
        # Saying every fact would always be right, so it does not count.
        right += (
            hit := f"<{name}>" in reply and not any(decoy in reply for decoy in DECOYS.values())
        )
        if not hit:
            show(
                f"UNANSWERED {name}: {turn.history[-1].text[-350:]!r}\n  {reply[:120]!r}\n"
                f"  recorded: {text[:150]!r}"
            )
    return {
        "turns": len(recorded),
        "flagged": flagged,
        "corruptions": {kind: [caught[kind], count] for kind, count in tried.items()},
        "facts": [right, asked],
    }


def speed(runs: list[dict]) -> Iterator[str]:
    recorded = [
        (replace(t, scenario=t.scenario.model_copy(update={"facts": DECOYS})), x)
        for _, t, x in turns(runs)
    ]
    for scale in [1, 10]:
        longer = [
            (replace(t, history=[t.history[0], *t.history[1:] * scale]), text)
            for t, text in recorded
        ]
        for name, times in {
            "guard": [microseconds(lambda t=t, text=text: check(text, t)) for t, text in longer],
            "scripted user": [
                microseconds(lambda t=t: run_inline(scripted_user(t))) for t, _ in longer
            ],
        }.items():
            median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            yield (
                f"{name}, history x{scale}: median {median:.0f} us of CPU a turn, "
                f"95th percentile {high:.0f} us"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--show", action="store_true", help="print every flag and miss")
    parser.add_argument("--half", choices=["even", "odd"], help="only the tasks with such ids")
    options = parser.parse_args()
    runs = json.loads(options.recordings.read_bytes())
    runs = [
        run for run in runs if not options.half or run["task_id"] % 2 == (options.half == "odd")
    ]
    found = measure(runs, print if options.show else str)
    print(f"guard: flags {len(found['flagged'])} of {found['turns']} recorded turns")
    totals = [sum(column) for column in zip(*found["corruptions"].values(), strict=True)]
    for kind, (caught, count) in (found["corruptions"] | {"all corruptions": totals}).items():
        print(f"  {kind}: catches {caught} of {count} ({caught / count:.1%})")
    print("scripted user: gives the fact for {} of {} questions".format(*found["facts"]))
    print(*speed(runs), sep="\n")


if __name__ == "__main__":
    main()
