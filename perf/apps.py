"""The cost of a whole trial of each example app, restart included, with 1 and 4 lanes.

    python perf/apps.py [--trials N] [--seconds SECONDS_FOR_EACH_MODEL_REPLY]

Wall time runs from the first trial's start to the last lane's closing. It leaves out starting
PostgreSQL and loading the seed, which a run does once.
"""

import argparse
import os
import runpy
import shutil
import tempfile
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

import agentgym_eval as ag

EXAMPLES = Path(__file__).parents[1] / "examples/apps"


def measure(suite: Path, lanes: int, trials: int) -> str:
    loaded = ag.load_suite(suite)
    began, cpu = time.perf_counter(), time.process_time()
    run = ag.evaluate(loaded, "app", trials=trials, concurrency=lanes, ledger=None, quiet=True)
    wall, cpu = time.perf_counter() - began, time.process_time() - cpu
    count = len(run.trials)
    assert run.passed == count, [trial.reason for trial in run.trials]
    requests = [request for trial in run.trials for request in trial.requests]
    waiting = sum(request.seconds for request in requests)
    figures = [f"{seconds / count:.2f} s" for seconds in (wall, waiting, cpu)]
    return f"| {suite.name} | {lanes} | {' | '.join(figures)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4, help="for each of an app's two tasks")
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    handler = runpy.run_path(str(EXAMPLES / "stand_in_model.py"))["Handler"]
    handler.seconds = options.seconds
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
    os.environ["OPENAI_API_KEY"] = "none"

    print("| App | Lanes | Wall time a trial | Waiting for the model | Our own CPU |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in ["fastapi_shop", "node_library"]:
            suite = Path(shutil.copytree(EXAMPLES / name, Path(folder, name)))
            for lanes in [1, 4]:
                print(measure(suite, lanes, options.trials), flush=True)


if __name__ == "__main__":
    main()
