"""The command that serves episodes to an agent in another process."""

import sys
from typing import Any

import click

from ..core.message import to_json
from ..report import Run, printable
from .common import INCOMPLETE, given, json_option, ledger_option, others_to_stderr
from .running import plan_options


@click.command()
@click.argument("suite")
@click.option("--name", help="What reports call the agent.  [default: mcp]")
@click.option("--http", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Serve on loopback, not stdio.")
@plan_options
@click.option("--resume", metavar="RUN", help="Continue a run, with the options that started it.")
@click.option("--concurrency", type=int, help="The most episodes that may be live at once.  [default: 256]")
@click.option("--idle", type=float, help="Seconds until a silent client's trial is left unscored.  [default: 600]")
@click.option("--timeout", type=float, help="Seconds until a hung trial is left unscored.  [default: 3600]")
@ledger_option
@json_option
def mcp(suite: str, port: int | None, as_json: bool, **options: Any) -> None:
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
            host = await Host.open(suite, **given(**options))
            run = host.run
            left = f"{run.planned - run.scored} of {run.planned} trials to go, user {run.plan['user']['name']}"
            click.echo(printable(f"Serving {run.id} at {door.url if door else 'stdio'}: {left}"))
            if door:
                await serve_http(host, door)
        if not door:  # which needs the real standard output, and diverts what others print itself
            await serve_stdio(host)
        return host.run

    run = asyncio.run(serve())
    click.echo(to_json(run.to_json()) if as_json else str(run), err=not door)
    if not run.complete:
        click.echo(f"The run is incomplete. Continue it with the same command and --resume {run.id}", err=True)
        sys.exit(INCOMPLETE)
