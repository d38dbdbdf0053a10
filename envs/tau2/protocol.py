"""tau2's protocol, with as many of its texts as the user's checkout gives."""

import re
from collections.abc import Callable
from functools import partial

from .checkout import RELEASE, Checkout, Missing
from .tasks import Json

_GREETING = "Hello! What can I do for you?"
_ALWAYS = (
    "errors, confirmations and phone screens are in our words, and quirks are corrected",
    "a model's reasoning is sent back to it",
    "a malformed call gets an error and an empty reply fails, where tau2 plays the trial again",
)


def protocol(checkout: Checkout | None, domain: str, policy: str, options: Json) -> Json:
    """Return the `protocol` of a suite. `options` are those of tau2's own environment."""
    fields: Json = {"name": "tau2", "greeting": _GREETING, "temperature": 0, "max_errors": 10}
    if checkout is None:
        ours = (
            "the prompts, greeting and tool descriptions are ours, as the folder is in no checkout"
        )
        return fields | {"differences": [ours, *_ALWAYS]}

    differences = []
    if checkout.release != RELEASE:
        differences.append(f"the checkout is release {checkout.release}, not {RELEASE}")
    greeting = ("orchestrator/orchestrator.py", "DEFAULT_FIRST_AGENT_MESSAGE")
    readers: dict[str, Callable[[], object]] = {
        "greeting": partial(checkout.constant, *greeting),
        "agent_prompt": partial(_agent_prompt, checkout, policy),
        "user_prompt": partial(_user_prompt, checkout, ""),
        "user_prompt_with_tools": partial(_user_prompt, checkout, "_tools"),
        "judge_prompt": partial(_judge_prompt, checkout),
        "tools": partial(checkout.tools, domain, options),
    }
    for name, read in readers.items():
        try:
            fields[name] = read()
        except Missing as reason:
            differences.append(f"we use our own {name.replace('_', ' ')} ({reason})")
    return fields | {"differences": [*differences, *_ALWAYS]}


def _agent_prompt(checkout: Checkout, policy: str) -> str:
    # A suite strips its policy, and tau2 does not.
    before, _, after = policy.partition(policy.strip() or " ")
    return _template(
        checkout.constant("agent/llm_agent.py", "SYSTEM_PROMPT"),
        agent_instruction=_literal(checkout.constant("agent/llm_agent.py", "AGENT_INSTRUCTION")),
        domain_policy=f"{before}${{policy}}{after}",
    )


def _user_prompt(checkout: Checkout, variant: str) -> str:
    guidelines = checkout.text(f"data/tau2/user_simulator/simulation_guidelines{variant}.md")
    return _template(
        checkout.constant("user/user_simulator.py", "SYSTEM_PROMPT"),
        global_user_sim_guidelines_with_persona=_literal(guidelines),
        instructions="${scenario}",
    )


def _judge_prompt(checkout: Checkout) -> tuple[str, str]:
    module = "evaluator/evaluator_nl_assertions.py"
    question = _template(
        checkout.constant(module, "user_prompt"),
        trajectory_str="${conversation}",
        nl_assertions="${rubrics}",
    )
    return checkout.constant(module, "system_prompt"), question


def _template(text: str, **fields: str) -> str:
    """Turn a text with exactly these fields in braces into one of our templates."""
    field = re.compile(r"\{(\w+)\}")
    if set(field.findall(text)) != fields.keys():
        raise Missing(f"tau2's has other fields than {' and '.join(fields)}")
    return field.sub(lambda found: fields[found[1]], _literal(text))


def _literal(text: str) -> str:
    return text.replace("$", "$$")
