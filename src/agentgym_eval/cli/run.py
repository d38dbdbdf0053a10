"""Commands that run trials."""

import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from .._util.words import counted, printable
from ..runs import runner
from ..runs.run import Run, load_run
from ..runs.several import evaluate_all
from ..runs.writer import terminating
from .common import (
    INCOMPLETE,
    F,
    budget_options,
    echo_result,
    exit_incomplete,
    finish,
    given,
    json_option,
    judge_option,
    junit_option,
    ledger_option,
    markdown_option,
    offer_command,
    offer_resume,
    optional_ledger_option,
    others_to_stderr,
    refuse_ledger,
    selection_options,
)
from .scoreboard import echo_table, exit_unless_scored, table_options


def _refuse_model(context: object, option: object, model: str | None) -> None:
    if model is not None:
        raise click.UsageError(f"there is no --model; to test a model, give --agent {model}")


def _collect_less_often(context: object, option: object, concurrency: int | None) -> int | None:
    """Let garbage grow with the number of live trials, since each collection has to walk them.

    This process is ours, so we may change that.
    """
    if concurrency:
        gc.set_threshold(max(gc.get_threshold()[0], 1000 * min(concurrency, 2000)))
    return concurrency


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator for several options, which the help lists in this order."""

    def add(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that a cancelled CI job leaves the whole ledger in one file."""

    def unwind(number: int, frame: object) -> None:
        terminating.set()
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        terminating.clear()


cap_option = click.option(
    "--max-cost",
    type=float,
    metavar="DOLLARS",
    help="Stop once the run has cost this much. It can be resumed.",
)
timeout_option = click.option(
    "--timeout",
    type=float,
    help="Leave a trial undecided after this many seconds.  [default: 3600]",
)
_cache_option = click.option(
    "--cache/--no-cache",
    default=None,
    help="Replay the replies that models gave to the same trial before, from .agentgym/cache, "
    "and store new ones.  [default: off, or as the resumed run began]",
)
_AGENT_HELP = (
    "Test this agent: a MODEL, app, file.py:name, module:name, file.yaml, reference or flaky:RATE."
)
# Other tools call it that, and the nearest of our options by spelling is no help.
_model_option = click.option(
    "--model", hidden=True, is_eager=True, expose_value=False, callback=_refuse_model
)
agent_options = _together(click.option("--agent", required=True, help=_AGENT_HELP), _model_option)
plan_options = _together(
    click.option(
        "--agent-version",
        metavar="TEXT",
        help="Label the agent's version, to mark a change that its files do not show.",
    ),
    click.option(
        "--user",
        help="Simulate the user with a MODEL, llm (the suite's pinned model), scripted or none.",
    ),
    click.option(
        "--persona",
        metavar="NAME,NAME|FILE",
        help="Give the user these personas.  [default: the task's own, or the seed picks one]",
    ),
    judge_option,
    click.option(
        "--trials",
        type=int,
        help="Play each task this many times.  [default: the task's own, or 1]",
    ),
    selection_options,
    click.option(
        "--tier",
        metavar="NAME,NAME",
        help="Use only the tasks of these tiers: smoke, regression or capability.",
    ),
    click.option("--tag", metavar="NAME,NAME", help="Use only the tasks with any of these tags."),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**63 - 1),
        help="Derive each trial's seed from this number.  [default: 0]",
    ),
    budget_options,
)
execution_options = _together(
    click.option(
        "--concurrency",
        type=int,
        callback=_collect_less_often,
        help="Play this many trials at once in each worker.  [default: 16]",
    ),
    click.option(
        "--workers", type=int, help="Play the trials in this many local processes.  [default: 1]"
    ),
    click.option(
        "--cluster", metavar="ADDRESS", help="Play the trials on this Dask scheduler's workers."
    ),
    timeout_option,
    cap_option,
    markdown_option,
    junit_option,
    json_option,
)


@click.command()
@click.argument("suites", metavar="SUITE...", nargs=-1, required=True)
@click.option(
    "--agent", "agents", required=True, multiple=True, help=f"{_AGENT_HELP} Repeat it for several."
)
@_model_option
@plan_options
@click.option("--failed-in", metavar="RUN", help="Use only the tasks that failed in this run.")
@_cache_option
@execution_options
@table_options
@click.option(
    "--resume", metavar="RUN,RUN", help="Continue these runs, with the options that started them."
)
@optional_ledger_option
def run(
    suites: tuple[str, ...],
    agents: tuple[str, ...],
    ledger: str | None,
    as_json: bool,
    markdown: Path | None,
    junit: Path | None,
    csv: Path | None,
    html: Path | None,
    **options: Any,
) -> None:
    """Run an agent on a suite, or several on several.

    SUITE is a bundled name, a task file, a folder of them, or a tau2-bench domain folder.
    A MODEL is PROVIDER/ID as in openai/ID, ID@URL, or '{id: MODEL, setting: value}'.
    Several runs are printed as one table, and --max-cost holds for them all together.
    """
    refuse_ledger(ledger, markdown, junit, csv, html)
    planned = len(suites) * len(agents)
    if planned == 1 and not (csv or html):
        offer_resume(options["resume"], ledger)
        with others_to_stderr(), unwinding_on_sigterm():
            result = runner.evaluate(suites[0], agents[0], ledger=ledger, **given(**options))
        finish(result, as_json, markdown, junit)
        return

    if junit:
        raise click.UsageError("--junit is for one run; `agentgym report RUN --junit` writes each")
    runs = _run_several(suites, agents, ledger, given(**options))
    echo_table(runs, as_json, markdown, csv, html)
    if len(runs) < planned or not all(run.complete for run in runs):
        advice = "They were kept in no ledger, so they cannot be continued."
        if ledger is not None:
            advice = f"Continue with {_same_command([run.id for run in runs])}"
        click.echo(f"The runs are incomplete. {advice}", err=True)
        sys.exit(INCOMPLETE)
    exit_unless_scored(runs)


def _same_command(runs: list[str]) -> str:
    return f"the same command and --resume {','.join(runs)}"


def _run_several(
    suites: tuple[str, ...], agents: tuple[str, ...], ledger: str | None, options: Any
) -> list[Run]:
    """Play the runs, and have Ctrl-C name those that have begun."""
    context = click.get_current_context()
    begun: list[str] = []
    if "resume" in options and ledger is not None:
        begun = [load_run(id.strip(), ledger).id for id in options["resume"].split(",")]

    def note(trial: object, run: Run) -> None:
        if ledger is not None and run.id not in begun:
            begun.append(run.id)
            offer_command(context, _same_command(begun))

    with others_to_stderr(), unwinding_on_sigterm():
        return evaluate_all(suites, agents, ledger=ledger, on_trial=note, **options)


@click.command()
@click.argument("run", required=False)
@click.option("--trials", type=int, help="Add trials, until each task has this many.")
@click.option(
    "--force",
    is_flag=True,
    help="Resume even if the agent's settings, or a Python grader's scores, have changed.",
)
@_cache_option
@execution_options
@ledger_option
def resume(
    run: str | None,
    ledger: str,
    as_json: bool,
    markdown: Path | None,
    junit: Path | None,
    **options: Any,
) -> None:
    """Play the trials of a run (by default the latest) that are missing or met an outage."""
    offer_resume(run, ledger)
    with others_to_stderr(), unwinding_on_sigterm():
        result = runner.resume(load_run(run, ledger), **given(**options))
    finish(result, as_json, markdown, junit)


@click.command()
@click.argument("suite")
@click.option("--name", help="Give the agent this name in reports.  [default: mcp]")
@click.option(
    "--http",
    "port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Serve HTTP on this port of 127.0.0.1 instead of using stdio.",
)
@plan_options
@click.option("--resume", metavar="RUN", help="Continue a run, with the options that started it.")
@click.option(
    "--concurrency", type=int, help="Allow this many live episodes at once.  [default: 256]"
)
@click.option(
    "--idle",
    type=float,
    help="Leave a trial unscored once its client has been silent for this many seconds.  "
    "[default: 600]",
)
@timeout_option
@cap_option
@optional_ledger_option
@json_option
def mcp(suite: str, port: int | None, ledger: str | None, as_json: bool, **options: Any) -> None:
    """Serve a suite's episodes over MCP, and grade them into the ledger.

    Over stdio it runs until its input closes. With --http it runs until it is stopped, and
    clients must send the token that you set in AGENTGYM_MCP_TOKEN.
    """
    import asyncio

    from ..integrations.mcp import Host, listen, serve_http, serve_stdio

    listener = None
    if port is not None:
        listener = listen(port)
        click.get_current_context().with_resource(listener.socket)

    async def serve() -> Run:
        with others_to_stderr():
            host = await Host.open(suite, ledger=ledger, **given(**options))
            run = host.run
            left = f"{run.planned - run.finished} of {counted(run.planned, 'trial')} to go"
            where = listener.url if listener else "stdio"
            click.echo(printable(f"Serving {run.id} at {where}: {left}, user {run.spec.user.name}"))
            if listener:
                await serve_http(host, listener)
        if not listener:
            # The stdio server needs the real standard output, and redirects prints by itself.
            await serve_stdio(host)
        if host.halted:
            click.echo(printable(f"Stopped: {host.halted}."), err=True)
        return host.run

    run = asyncio.run(serve())
    echo_result(run, as_json, err=not listener)
    if not run.complete:
        exit_incomplete(run, f"Continue it with the same command and --resume {run.id}")
