"""Time the HTML report: writing it, and using it in headless Chromium.

    python perf/report.py RUN_LEDGER [--trials 500 5000 50000]

The trials of the ledger's latest run are repeated, 8 to a task, until there are enough. So give it
real transcripts, such as those that `agentgym grade` stores. Writing is in CPU time, and the
browser's figures are in wall time.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path

from measure import expect
from playwright.sync_api import Page, sync_playwright

from agentgym_eval.report.html import write_html
from agentgym_eval.runs.ledger import Ledger
from agentgym_eval.runs.run import Run, load_run

PER_TASK = 8
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def enlarged(source: Run, trials: int, ledger: Ledger) -> Run:
    tasks = {f"task-{number}": PER_TASK for number in range(trials // PER_TASK)}
    facts = next(iter(source.spec.task_facts.values()))
    spec = replace(source.spec, tasks=tasks, task_facts=dict.fromkeys(tasks, facts))
    id = ledger.add_run(spec)
    for (task, number), trial in zip(product(tasks, range(1, PER_TASK + 1)), cycle(source.trials)):
        ledger.add_trial(id, replace(trial, task=task, number=number), spec)
    return Run(ledger, id)


def use(page: Page, file: Path, tasks: int) -> dict[str, float]:
    """Seconds from each action until its result is painted."""

    def open_trial() -> None:
        page.evaluate("[...document.querySelectorAll('#tasks a')].at(-1).click()")
        page.wait_for_function("() => document.querySelector('dialog').open")

    actions: dict[str, Callable[[], object]] = {
        "load": lambda: page.goto(file.as_uri()),
        "open a trial": open_trial,
        "close": lambda: page.keyboard.press("Escape"),
        "show all": lambda: page.evaluate("document.querySelector('#all').click()"),
    }
    seconds = {}
    for name, action in actions.items():
        start = time.perf_counter()
        action()
        page.evaluate(PAINTED)
        seconds[name] = time.perf_counter() - start
    expect(
        "tasks shown",
        page.evaluate("document.querySelectorAll('#tasks li:not([hidden])').length"),
        tasks,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ledger")
    parser.add_argument("--trials", type=int, nargs="+", default=[500, 5000, 50000])
    options = parser.parse_args()
    source = load_run(ledger=options.ledger)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        file = Path(folder, "report.html")
        write_html(source, file)  # pays for the imports
        for trials in options.trials:
            run = enlarged(source, trials, Ledger(Path(folder, f"{trials}.db"), create=True))
            start = time.process_time()
            write_html(run, file)
            written = time.process_time() - start
            with browser.new_page() as page:
                seconds = use(page, file, len(run.spec.tasks))
            used = ", ".join(f"{name} {value:.2f} s" for name, value in seconds.items())
            print(
                f"{run.planned:,} trials: written in {written:.2f} s, "
                f"{file.stat().st_size / 1e6:.1f} MB; {used}"
            )


if __name__ == "__main__":
    main()
