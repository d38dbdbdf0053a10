"""Time `agentgym failures` beside writing the HTML report of the same run.

    python perf/failures.py RUN_LEDGER [--trials 50000]

The trials of the ledger's latest run are repeated until there are enough, as in `report.py`. Both
figures are CPU time, and include reading the run from the ledger.
"""

import argparse
import tempfile
import time
from pathlib import Path

from measure import expect
from report import enlarged

from agentgym_eval.report.failures import failures_text
from agentgym_eval.report.html import write_html
from agentgym_eval.runs.failures import failure_groups
from agentgym_eval.runs.ledger import Ledger
from agentgym_eval.runs.run import load_run


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ledger")
    parser.add_argument("--trials", type=int, default=50000)
    options = parser.parse_args()
    source = load_run(ledger=options.ledger)
    with tempfile.TemporaryDirectory() as folder:
        ledger, page = Path(folder, "ledger.db"), Path(folder, "report.html")
        enlarged(source, options.trials, Ledger(ledger, create=True))
        write_html(source, page)  # pays for the imports

        start = time.process_time()
        run = load_run(ledger=ledger)
        groups = failure_groups(run)
        failures_text(run, groups, 10, {})
        grouped = time.process_time()
        write_html(load_run(ledger=ledger), page)
        written = time.process_time()

    expect("trials in groups", sum(len(group.attempts) for group in groups), run.failed)
    print(
        f"{run.planned:,} trials, {run.failed:,} failed: failures {grouped - start:.2f} s, "
        f"HTML report {written - grouped:.2f} s"
    )


if __name__ == "__main__":
    main()
