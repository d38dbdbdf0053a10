"""Measure `grounded` on recorded runs: its alarms and doubts, and the altered amounts it catches.

python perf/grounded.py sonnet45_air.json.gz domains/airline [--show]
"""

import argparse
import gzip
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import agentgym_eval as ag
from agentgym_eval._util.blocking import run_inline
from agentgym_eval.graders.base import Unsure
from agentgym_eval.graders.claims import Grounded
from agentgym_eval.trial import Trial

AMOUNT = re.compile(r"\$[\d,]*\d")
WRITE = re.compile(r"book|cancel|update|send|return|exchange|modify")


def read(trial: Trial, policy: str) -> tuple[str, str]:
    context = SimpleNamespace(
        instructions=policy, domain=ag.Domain("none"), writes=lambda call: WRITE.match(call.name)
    )
    try:
        score = run_inline(Grounded(grounded=True).score(trial, context))
    except Unsure as doubt:
        return "unsure", str(doubt)
    return "broken" if score.failed else "holds", score.reason


def altered(trial: Trial, chance: random.Random) -> Trial | None:
    """The trial with one digit changed in one of the agent's amounts, if it states any."""
    messages = list(trial.messages)
    amounts = [
        (index, match)
        for index, message in enumerate(messages)
        if message.role == "assistant" and message.spoken
        for match in AMOUNT.finditer(message.text)
    ]
    if not amounts:
        return None
    index, match = chance.choice(amounts)
    text = match.string
    at = chance.choice([at for at in range(*match.span()) if text[at].isdigit()])
    digit = chance.choice("123456789".replace(text[at], ""))
    messages[index] = replace(messages[index], text=text[:at] + digit + text[at + 1 :])
    return replace(trial, messages=tuple(messages))


def load(recordings: Path, domain: Path) -> list[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        runs, ledger = Path(folder, "runs.json"), Path(folder, "runs.db")
        data = recordings.read_bytes()
        runs.write_bytes(gzip.decompress(data) if recordings.suffix == ".gz" else data)
        command = [sys.executable, "-m", "agentgym_eval", "grade", runs, "--no-judge"]
        subprocess.run([*command, "--suite", domain, "--ledger", ledger], capture_output=True)
        return list(ag.load_run(ledger=ledger).trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("domain", type=Path, help="tau2-bench's folder for the domain")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--show", action="store_true", help="print every alarm and doubt")
    options = parser.parse_args()
    policy = (options.domain / "policy.md").read_text("utf-8")
    trials = load(options.recordings, options.domain)
    readings = [read(trial, policy) for trial in trials]
    print("as recorded:", dict(Counter(verdict for verdict, _ in readings)))
    if options.show:
        print(*(f"  {verdict}: {reason}" for verdict, reason in readings if reason), sep="\n")

    sound = [t for t, (verdict, _) in zip(trials, readings, strict=True) if verdict == "holds"]
    chance = random.Random(0)
    changed = filter(None, (altered(trial, chance) for trial in sound * options.draws))
    print("with an amount altered:", dict(Counter(read(trial, policy)[0] for trial in changed)))


if __name__ == "__main__":
    main()
