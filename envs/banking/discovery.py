"""The tools by which hidden tools are unlocked, given and called."""

import json

import orjson

from agentgym_eval import ToolError

from .reads import listing
from .signatures import AGENT, ANY_TEXT, HIDDEN_AGENT, HIDDEN_USER, TEXT, USER, Tool, Toolbox
from .values import TODAY, digest, require
from .world import UNLOCKED, Bank, Json

_NAME = TEXT("The tool's exact name")
_ARGUMENTS = ANY_TEXT("The tool's arguments, as a string that holds a JSON object", default="{}")


def _hidden(tools: Toolbox, name: str) -> Tool:
    # No near name is offered, since finding the name in the documents is part of the task.
    require(name in tools, f"{name!r} is not a tool that can be used in this way")
    return tools[name]


def _object(text: str) -> Json:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise ToolError(f"arguments is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ToolError("arguments must hold a JSON object")
    return value


@AGENT.writes(agent_tool_name=_NAME)
def unlock_discoverable_agent_tool(db: Bank, args: Json) -> str:
    """Unlock a tool of yours that the knowledge base names, and learn its parameters."""
    tool = _hidden(HIDDEN_AGENT, args["agent_tool_name"])
    db.add_once(UNLOCKED, tool.name, {"tool_name": tool.name})
    return f"Unlocked {tool.name}. Use it with call_discoverable_agent_tool.\n{tool.manual()}"


@AGENT.writes(agent_tool_name=_NAME, arguments=_ARGUMENTS)
def call_discoverable_agent_tool(db: Bank, args: Json) -> object:
    """Call a tool that you have unlocked."""
    tool = _hidden(HIDDEN_AGENT, args["agent_tool_name"])
    if not db.find(UNLOCKED, tool.name):
        raise ToolError(f"{tool.name} is locked; call unlock_discoverable_agent_tool first")
    result = tool.run(db, _object(args["arguments"]))
    if tool.writes or tool.name in db.graded_reads:
        key = digest(16, "agent_discoverable_tool", tool.name)
        db.add_once("agent_discoverable_tools", key, {"tool_name": tool.name, "status": "CALLED"})
    return result


@AGENT.reads()
def list_discoverable_agent_tools(db: Bank, args: Json) -> object:
    """List the discoverable tools that you are on record as having called."""
    return listing(db.table("agent_discoverable_tools"))


@AGENT.writes(discoverable_tool_name=_NAME, arguments=_ARGUMENTS)
def give_discoverable_user_tool(db: Bank, args: Json) -> str:
    """Give the user a tool that the knowledge base says they should run themselves. They are not
    notified, so tell them its name and its arguments."""
    tool = _hidden(HIDDEN_USER, args["discoverable_tool_name"])
    tool.reject_unknown(_object(args["arguments"]))
    key = digest(16, "user_discoverable_tool", tool.name)
    db.add_once("user_discoverable_tools", key, {"tool_name": tool.name, "status": "GIVEN"})
    return (
        f"The user can now run {tool.name} with call_discoverable_user_tool. {tool.purpose}\n"
        f"Arguments: {args['arguments']}"
    )


@USER.writes(discoverable_tool_name=_NAME, arguments=_ARGUMENTS)
def call_discoverable_user_tool(db: Bank, args: Json) -> object:
    """Run a tool that the agent has given you, with the name and arguments that you were told."""
    tool = _hidden(HIDDEN_USER, args["discoverable_tool_name"])
    given = db.where("user_discoverable_tools", "tool_name", tool.name)
    require(given, f"the agent has not given you {tool.name}")
    arguments = tool.read(db, _object(args["arguments"]))
    result = tool.body(db, arguments)
    key = digest(
        16, "user_discoverable_tool_call", tool.name, json.dumps(arguments, sort_keys=True)
    )
    row = {"tool_name": tool.name, "arguments": arguments, "called_at": TODAY, "status": "CALLED"}
    db.add_once("user_discoverable_tool_calls", key, row)
    return result


@USER.reads()
def list_discoverable_user_tools(db: Bank, args: Json) -> object:
    """List the tools that the agent has given you."""
    return listing(db.table("user_discoverable_tools"))
