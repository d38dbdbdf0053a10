"""Measure agentgym-eval beside Sierra's tau2-bench in one run, and print figures and targets.

    python perf/run.py --checkout PATH/TO/tau2-bench

The checkout needs its own Python in .venv. Without one, only our figures are measured. Needs Linux,
and an interpreter with agentgym-eval. A figure counts only if every episode passed. Exits with 1 if
a measurement failed; a missed target does not change the status.
"""

import argparse
import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

from measure import MeasurementError, expect
from scale import write_scaled

HERE = Path(__file__).resolve().parent
SHARED = HERE.parent.parent / "shared"

REPLIES = {"agent": 13, "user": 6, "judge": 0}  # The model server's conversation.
LATENCY = 0.5
IDEAL = LATENCY * sum(REPLIES.values())

# Probes get this instead of the caller's environment, so they see no API keys, proxies or tracing
# settings.
ENVIRONMENT = {
    "PATH": os.defpath,
    "PYTHONUTF8": "1",
    "PYTHON_DOTENV_DISABLED": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_OFFLINE": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True)
class Contestant:
    """A harness to measure."""

    name: str
    probe: str
    python: Path = Path(sys.executable)


OURS = Contestant("agentgym-eval", "probe_agentgym.py")
PEER = Contestant("tau2", "probe_tau2.py")


class Outcome(NamedTuple):
    """What a probe printed, and the seconds that its whole process took."""

    value: Any
    cpu: float
    wall: float


@dataclass(frozen=True)
class Bench:
    """Where the inputs are, and how to run a probe on them."""

    tau2: Path
    server: Path
    checkout: Path | None
    round: tuple[str, int] | None = (
        None  # Measurements are shared only within one round of one kind of row.
    )

    def probe(self, who: Contestant, function: str, **kwargs: object) -> Outcome:
        """Run one function of a probe in a fresh process, with its files in a temporary folder."""
        python = self.checkout / ".venv/bin/python" if who is PEER else who.python
        command = [str(python), str(HERE / who.probe), function, json.dumps(kwargs, default=str)]
        with TemporaryDirectory() as folder:
            env = ENVIRONMENT | {"HOME": folder, "TMPDIR": folder}
            if who is PEER:  # it writes its results beside its data
                Path(folder, "tau2").symlink_to(self.checkout / "data/tau2")
                env["TAU2_DATA_DIR"] = folder
            cpu, wall = children_cpu(), time.perf_counter()
            done = subprocess.run(
                command, cwd=folder, env=env, capture_output=True, text=True, check=False
            )
            cpu, wall = children_cpu() - cpu, time.perf_counter() - wall
        if done.returncode:
            raise MeasurementError(f"{who.probe} {function} failed:\n{done.stderr[-3000:]}")
        return Outcome(json.loads(done.stdout), cpu, wall)

    @contextmanager
    def model_server(self, latency: float) -> Iterator[str]:
        """Serve the scripted models on a free loopback port, and yield the base URL."""
        command = [sys.executable, str(self.server), "--latency", str(latency)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = next(iter(server.stdout or ()), "").strip()
                expect("a model server that starts", bool(url), True)
                yield url
            finally:
                server.terminate()

    def trials(
        self, who: Contestant, count: int, concurrency: int = 1, latency: float = 0
    ) -> Outcome:
        """Run trials of task 0, and check that each passed and used just the scripted replies."""
        with self.model_server(latency) as url:
            outcome = self.probe(
                who, "trials", folder=self.tau2, url=url, count=count, concurrency=concurrency
            )
            with build_opener(ProxyHandler({})).open(
                url.removesuffix("/v1") + "/stats"
            ) as response:
                stats = json.load(response)
        expect("passed trials", outcome.value, count)
        for part, replies in REPLIES.items():
            expect(f"{part} requests", stats[part], replies * count)
        return outcome


def children_cpu() -> float:
    """Return the CPU seconds of child processes that have ended, so not of a running server."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@cache
def rates(bench: Bench, who: Contestant, factor: int, domain: str) -> dict[str, float]:
    """Return episodes per CPU second, `cold` and `steady`, on a world `factor` times the size of
    tau2's.
    """
    with TemporaryDirectory() as scratch:
        folder = bench.tau2 if domain == "retail" else bench.tau2.with_name(domain)
        if factor > 1:
            folder = Path(scratch, folder.name)
            write_scaled(bench.tau2, folder, factor)
        return dict(bench.probe(who, "episodes", folder=folder).value)


def episode_rate(
    bench: Bench, who: Contestant, phase: str, factor: int = 1, domain: str = "retail"
) -> float:
    """Return episodes per CPU second in one phase. The phases share a measurement."""
    return rates(bench, who, factor, domain)[phase]


def episode_memory(bench: Bench, who: Contestant) -> float:
    """Return kB per live episode."""
    return float(bench.probe(who, "memory", folder=bench.tau2).value) / 1000


def trial_cpu(bench: Bench, who: Contestant) -> float:
    """Return the CPU ms of one more trial: a process that runs 1 + n, less a process that runs 1,
    over n.
    """
    extra = 200 if who is OURS else 10  # Enough work that the noise of start-up is small beside it.
    start_up = statistics.median(bench.trials(who, 1).cpu for _ in range(3))
    return (bench.trials(who, 1 + extra).cpu - start_up) / extra * 1000


def run_wall(bench: Bench, who: Contestant) -> float:
    """Return the wall seconds of a process that runs all its trials at once on a slow model."""
    count = 1000 if who is OURS else 50
    return bench.trials(who, count, concurrency=count, latency=LATENCY).wall


def first_reset(bench: Bench, who: Contestant) -> float:
    """Return the CPU seconds to the first reset, in a fresh process."""
    return float(bench.probe(who, "first_reset").value)


@dataclass(frozen=True)
class Row:
    """One line of the table.

    To add one, list it in ROWS; new work also needs a function in each probe.
    """

    key: str  # What --rows selects.
    label: str
    measure: Callable[[Bench, Contestant], float]
    target: str
    # The target is a multiple of the peer's figure, or else a figure that ours has to reach.
    times_peer: float | None = None
    bound: Callable[[Bench], float] | None = None
    higher_is_better: bool = False
    has_peer: bool = True
    # A shared machine's speed drifts, so the contestants take turns. Fewer rounds where the peer
    # needs minutes.
    rounds: int = 1

    def advantage(self, ours: float, other: float) -> float:
        """Return how many times better our figure is than another."""
        ahead, behind = (ours, other) if self.higher_is_better else (other, ours)
        return ahead / behind


def episode_rows(phase: str, label: str) -> tuple[Row, Row]:
    """Return the rows for tau2's world and for the large one."""
    rate = partial(episode_rate, phase=phase)
    small = Row(
        "episodes",
        f"Reset, reference actions and grade, {label} (episodes per CPU s)",
        rate,
        "400x tau2",
        times_peer=400,
        higher_is_better=True,
        rounds=3,
    )
    large = Row(
        "large",
        "The same on a world 100 times larger",
        partial(rate, factor=100),
        "within 1.2x of the small world",
        bound=lambda bench: rate(bench, OURS) / 1.2,
        higher_is_better=True,
        has_peer=False,
        rounds=7,
    )
    return small, large


def domain_rows(domain: str, work: str) -> Iterator[Row]:
    """Return the rows for another of tau2's domains, whose folder lies beside retail's."""
    for phase, label in PHASES.items():
        yield Row(
            domain,
            f"{domain.title()}: reset, {work} and grade, {label} (episodes per CPU s)",
            partial(episode_rate, phase=phase, domain=domain),
            "none",
            higher_is_better=True,
        )


PHASES = {"cold": "first pass", "steady": "steady state"}
ROWS = (
    *(row for phase, label in PHASES.items() for row in episode_rows(phase, label)),
    *domain_rows("airline", "two flight searches, reference actions"),
    *domain_rows("telecom", "both parties' reference actions"),
    Row(
        "memory",
        "Memory per live episode at reset (kB)",
        episode_memory,
        "50 kB",
        bound=lambda _: 50,
    ),
    Row(
        "trial",
        "CPU per trial (ms)",
        trial_cpu,
        "120x less than tau2",
        times_peer=120,
        rounds=3,
    ),
    Row(
        "wall",
        f"Wall time at {LATENCY} s per reply, 1,000 trials for ours and 50 for tau2 (s)",
        run_wall,
        f"within 1.25x of the ideal {IDEAL} s",
        bound=lambda _: 1.25 * IDEAL,
    ),
    Row(
        "import",
        "Import to first reset (CPU s)",
        first_reset,
        "none",
        has_peer=False,  # tau2 is not the quickest to import, so a ratio would flatter us
        rounds=5,
    ),
)


def run_row(row: Row, bench: Bench) -> dict[str, Any]:
    """Measure a row and judge it, by the median of its rounds.

    `met` is None if a figure that it needs is missing.
    """
    samples: dict[Contestant, list[float]] = {OURS: []}
    if bench.checkout and row.has_peer:
        samples[PEER] = []
    bounds, failed = [], []
    for count in range(row.rounds):
        now = replace(bench, round=(row.key, count))
        for who in list(samples):
            print(f"{row.key}: {who.name}", file=sys.stderr)
            try:
                samples[who].append(row.measure(now, who))
                if row.bound and who is OURS:
                    bounds.append(row.bound(now))
            except MeasurementError as error:
                print(error, file=sys.stderr)
                failed.append(who.name)
                del samples[who]
    ratio = met = None
    ours = samples.get(OURS)
    if ours:
        if PEER in samples:
            ratio = statistics.median(map(row.advantage, ours, samples[PEER]))
        if bounds:
            met = statistics.median(map(row.advantage, ours, bounds)) >= 1
        elif ratio and row.times_peer:
            met = ratio >= row.times_peer
    return {
        "row": row.key,
        "label": row.label,
        "target": row.target,
        "figures": {who.name: statistics.median(figures) for who, figures in samples.items()},
        "samples": {who.name: figures for who, figures in samples.items()} | {"bound": bounds},
        "failed": failed,
        "ratio": ratio,
        "met": met,
    }


def number(value: float | None, suffix: str = "") -> str:
    """Format a figure to three digits, or more if it has them before the point."""
    if value is None:
        return ""
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + suffix


def markdown(results: list[dict[str, Any]], names: list[str]) -> str:
    """Lay the results out as a table, with a column for each contestant."""
    verdicts = {True: "met", False: "missed", None: "not judged"}
    header = ["", *names, "Ratio", "Target", "Result"]
    lines = [header, ["---"] * len(header)]
    for row in results:
        figures = [
            "failed" if name in row["failed"] else number(row["figures"].get(name))
            for name in names
        ]
        lines.append(
            [row["label"], *figures, number(row["ratio"], "x"), row["target"], verdicts[row["met"]]]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def parse_arguments() -> argparse.Namespace:
    """Read the command line, and check that the inputs which the chosen rows need are there."""
    keys = list(dict.fromkeys(row.key for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=keys, default=keys, help="default: all")
    add("--checkout", type=Path, help="tau2-bench 1.0.1, installed in its own .venv")
    add(
        "--tau2",
        type=Path,
        default=SHARED / "tau/tau2/domains/retail",
        help="tau2's retail folder, beside its others",
    )
    add(
        "--server",
        type=Path,
        default=SHARED / "speed/model_server.py",
        help="the scripted model server",
    )
    add("--json", action="store_true", help="print one JSON object instead of the table")
    args = parser.parse_args()
    if args.rows != ["import"] and not (args.tau2 / "db.json").is_file():
        parser.error(f"no db.json in {args.tau2}: give tau2-bench's retail folder with --tau2")
    if {"trial", "wall"} & set(args.rows) and not args.server.is_file():
        parser.error(f"no file {args.server}: give the scripted model server with --server")
    return args


def main() -> int:
    """Measure the chosen rows, print them and return the exit status."""
    args = parse_arguments()
    checkout = args.checkout and args.checkout.resolve()
    bench = Bench(args.tau2.resolve(), args.server.resolve(), checkout)
    results = [run_row(row, bench) for row in ROWS if row.key in args.rows]
    machine = f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores"
    if args.json:
        print(json.dumps({"machine": machine, "rows": results}, indent=2))
    else:
        print(markdown(results, [OURS.name, PEER.name]))
        print(f"\n{machine}")
    return int(any(row["failed"] for row in results))


if __name__ == "__main__":
    sys.exit(main())
