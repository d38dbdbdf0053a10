"""The command that lets a person, or a program on a pipe, play one side of an episode."""

import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import click
import orjson

from .._util.blocking import run_inline
from .._util.words import printable
from ..episode import Episode
from ..errors import InputError, Unscored
from ..message import Call, Json, Message, to_json
from ..models import read_action
from ..report import transcript
from ..report.text import with_speaker
from ..runs import runner
from ..runs.plan import Plan
from ..suites import Suite, load_suite
from ..trial import Stop, Trial
from ..users import Turn
from ..users.turn import STOP
from .common import INCOMPLETE, given, judge_option

MAX_LINE = 1_000_000
_HELP = (
    'A line is said (\\n breaks it). /call NAME {"argument": "value"} calls a tool, '
    "and /end ends the conversation."
)
_END = Message("system")


@click.command()
@click.argument("suite")
@click.option("--task", metavar="ID", help="Play this task.  [default: the seed picks one]")
@click.option(
    "--agent", help="Play the user, and talk to this agent. Without it, you play the agent."
)
@click.option(
    "--user", help="Talk to this simulated user when you play the agent.  [default: scripted]"
)
@click.option("--persona", help="Give the user this persona.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    show_default=True,
    help="Seed the episode with this number.",
)
@judge_option
@click.option("--brief", is_flag=True, help="Leave out the policy and the tools.")
@click.option(
    "--reveal", is_flag=True, help="At the end, show the state changes and each grader's reasons."
)
def play(
    suite: str, task: str | None, agent: str | None, brief: bool, reveal: bool, **options: Any
) -> None:
    """Play one episode yourself, as the agent or as the user. Input may be piped."""
    loaded = load_suite(suite)
    chosen = loaded.select([task or loaded.tasks[options["seed"] % len(loaded.tasks)].id])
    options = given(**options)
    if agent and "user" in options:
        raise InputError("with --agent you are the user, so leave out --user")
    trial: Trial | None
    if agent:
        trial = _as_user(chosen, agent, brief, options)
    else:
        trial = _as_agent(chosen, brief, options)
    if trial is None:
        click.echo(
            "\nThe input ran out before the conversation ended, so nothing was graded. "
            "It is your turn."
        )
        sys.exit(INCOMPLETE)
    if reveal:
        click.echo(f"\n{transcript(trial)}")
    else:
        click.echo(f"\nResult: {trial.outcome} ({trial.stop})")
    if trial.passed is None:
        click.echo(printable(trial.reason), err=True)
        sys.exit(INCOMPLETE)


def _as_agent(suite: Suite, brief: bool, options: Any) -> Trial | None:
    plan = Plan.of(suite, "reference", options)
    run_inline(plan.suite.check_references())
    (task,) = plan.suite.tasks
    episode = Episode(task, plan.user, plan.trial_seed(task, 1), under_test=True)
    if not brief:
        _introduce("You are the agent. Your policy:", episode.instructions, episode.tools())
    try:
        run_inline(episode.start())
        shown = _show(episode.history(), 0, "user")
        while not episode.stop:
            message = _read("agent")
            if message is None:
                return None
            if message is _END:
                episode.end(Stop.AGENT_STOP)
            else:
                run_inline(episode.step(message))
                shown = _show(episode.history(), shown, "user")
    except Unscored:
        pass  # the trial says why
    return run_inline(episode.trial())


def _as_user(suite: Suite, agent: str, brief: bool, options: Any) -> Trial:
    shown = 0

    def person(turn: Turn) -> Message | str:
        nonlocal shown
        if not shown:
            part = f"{turn.scenario.notes}\n\nYour manner: {turn.persona.style.manner}"
            _introduce("You are the user. Your scenario:", part, [] if brief else turn.tools)
        shown = _show(turn.history, shown, "agent")
        message = _read("user")
        if message is None or message is _END:
            return STOP
        return message

    person.guarded = False  # type: ignore[attr-defined]
    (trial,) = runner.evaluate(
        suite, agent, user=person, trials=1, ledger=None, quiet=True, **options
    ).trials
    # An agent's parting words come after the user's last turn.
    _show(Turn.history_of(trial.messages), shown, "agent")
    return trial


def _introduce(heading: str, text: str, tools: Sequence[Json]) -> None:
    lines = [heading, "", text, ""]
    if tools:
        lines.append("Your tools:")
    for function in (tool["function"] for tool in tools):
        about = f"{function.get('description', '')}\n{to_json(function['parameters'])}"
        lines += [f"- {function['name']}", textwrap.indent(about.strip(), "    ")]
    click.echo(printable("\n".join([*lines, "", _HELP, ""])))


def _show(history: Sequence[Message], shown: int, other: str) -> int:
    """Print the messages that the player has not seen, and return how many they now have."""
    for message in history[shown:]:
        if message.role == "user":
            _line(other, message.text)
        elif message.role == "tool":
            _line("result", message.text)
    return len(history)


def _line(speaker: str, text: str) -> None:
    click.echo(printable(with_speaker(speaker, text, margin=6)))


def _read(role: str) -> Message | None:
    """The next message, or None when the input has run out. A mistyped command costs no turn."""
    while True:
        typed = sys.stdin.isatty()
        if typed:
            click.echo(f"{role:>6} > ", nl=False)
        raw = sys.stdin.buffer.readline(MAX_LINE + 1)
        if not raw:
            return None
        if len(raw) > MAX_LINE:
            raise InputError(f"a line of input is past the limit of {MAX_LINE:,} bytes")
        line = raw.decode("utf-8-sig", errors="replace").strip()
        if not line:
            continue
        if not typed:
            _line(role, line)
        try:
            return _parse(line)
        except (InputError, orjson.JSONDecodeError):
            _line("help", f"That was not sent. {_HELP}")


def _parse(line: str) -> Message:
    if line == "/end":
        return _END
    if line.startswith("{"):
        return read_action(orjson.loads(line))
    if not line.startswith("/"):
        return Message("assistant", line.replace("\\n", "\n"))
    command, name, arguments = [*line.split(maxsplit=2), "", ""][:3]
    call = Call.of(name, arguments)
    if command != "/call" or not name or call.malformed:
        raise InputError(_HELP)
    return Message("assistant", calls=(call,))
