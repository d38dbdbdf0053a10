"""Which models take a temperature. Many that reason refuse a request that has one."""

import re
from typing import NamedTuple

from ..message import Json

_OPENAI_REASONER = re.compile(r"(^|/)(gpt-([5-9]|\d\d(?!-turbo))|o\d)")
_OLDER_CLAUDE = re.compile(r"claude-(3|(haiku|sonnet|opus)-4([-.][0-6](?!\d)|[-@]20|$))")


class Sampling(NamedTuple):
    """What to send to a model that takes it, unless the model's own settings say otherwise."""

    temperature: float | None
    seed: int | None = None


def takes_temperature(id: str, api: str, settings: Json) -> bool:
    if api == "messages" or "claude" in id:
        thinking = settings.get("thinking") or {}
        reasons = settings.get("reasoning") or settings.get("reasoning_effort")
        thinks = reasons or thinking.get("type", "disabled") != "disabled"
        return bool(_OLDER_CLAUDE.search(id)) and not thinks
    # On Azure, which speaks Responses, an id is a deployment's and may stand for any model.
    if _OPENAI_REASONER.search(id) or (api == "responses" and not id.startswith("gpt-4")):
        reasoning = settings.get("reasoning") or {}
        return "none" in (reasoning.get("effort"), settings.get("reasoning_effort"))
    return True
