"""The command that serves episodes to an agent in another process."""

from typing import Any

import click

from ..report import Run, counted, printable
from .common import echo_result, exit_incomplete, given, json_option, optional_ledger_option, others_to_stderr
from .running import cap_option, plan_options, timeout_option


@click.command()
@click.argument("suite")
@click.option("--name", help="What reports call the agent.  [default: mcp]")
@click.option("--http", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Serve on loopback, not stdio.")
@plan_options
@click.option("--resume", metavar="RUN", help="Continue a run, with the options that started it.")
@click.option("--concurrency", type=int, help="The most episodes that may be live at once.  [default: 256]")
@click.option("--idle", type=float, help="Seconds until a silent client's trial is left unscored.  [default: 600]")
@timeout_option
@cap_option
@optional_ledger_option
@json_option
def mcp(suite: str, port: int | None, ledger: str | None, as_json: bool, **options: Any) -> None:
    """Serve a suite's episodes over MCP, and grade them into the ledger.

    Over stdio it runs until its input closes. With --http it needs AGENTGYM_MCP_TOKEN, and runs until it is stopped.
    """
    import asyncio

    from ..integrations.mcp import Host, listen, serve_http, serve_stdio

    door = None if port is None else listen(port)
    if door:
        click.get_current_context().with_resource(door.socket)

    async def serve() -> Run:
        with others_to_stderr():
            host = await Host.open(suite, ledger=ledger, **given(**options))
            run = host.run
            left = f"{run.planned - run.finished} of {counted(run.planned, 'trial')} to go"
            user = run.plan["user"]["name"]
            click.echo(printable(f"Serving {run.id} at {door.url if door else 'stdio'}: {left}, user {user}"))
            if door:
                await serve_http(host, door)
        if not door:  # which needs the real standard output, and diverts what others print itself
            await serve_stdio(host)
        if host.halted:
            click.echo(printable(f"Stopped: {host.halted}."), err=True)
        return host.run

    run = asyncio.run(serve())
    echo_result(run, as_json, err=not door)
    if not run.complete:
        exit_incomplete(run, f"Continue it with the same command and --resume {run.id}")
