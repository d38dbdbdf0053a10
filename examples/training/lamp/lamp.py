"""A domain that even a very small model sometimes gets right."""

import agentgym_eval as ag

lamp = ag.Domain("lamp", policy="You control a lamp.", state=lambda: {"lamp": "dim"})


@lamp.tool(writes=True)
def turn_on(state) -> str:
    """Turn the lamp on."""
    state["lamp"] = "on"
    return "The lamp is on."


@lamp.tool(writes=True)
def turn_off(state) -> str:
    """Turn the lamp off."""
    state["lamp"] = "off"
    return "The lamp is off."
