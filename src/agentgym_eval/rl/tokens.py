"""Play a batch of episodes as token ids, for any trainer that has a Hugging Face tokenizer.

A chat template may rewrite earlier turns, and text may not encode back to the ids that were
sampled. So a conversation is rendered only once, at its start. From then on it grows by the sampled
ids and by the environment's new messages.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from ..errors import InputError
from ..message import Json
from ..trial import Stop, Trial
from .text import TextActions
from .vector import VectorEnv

Generate = Callable[
    [list[list[int]]], tuple[Sequence[Sequence[int]], Sequence[Sequence[float]] | None]
]
"""Continues each prompt by one turn.

It returns the ids, including the stop token, and their log probabilities or None.
"""

# A word to look for in the output of a chat template.
_MARKER = "AGENTGYMSEAM"
_MARKER_TOOL = {
    "type": "function",
    "function": {"name": _MARKER, "description": "", "parameters": {"properties": {}}},
}
_USER = {"role": "user", "content": "Hello"}


@dataclass
class Rollout:
    """One episode, up to the policy's last token."""

    prompt_ids: list[int]
    completion_ids: list[int] = field(default_factory=list)
    mask: list[int] = field(default_factory=list)
    """1 for each completion token to train on: the policy's own, in an episode that was scored."""
    logprobs: list[float] = field(default_factory=list)
    """0 where the token was not sampled, or the sampler gave none."""
    reward: float | None = 0.0
    """The sum over its steps, or None if it could not be scored."""
    trial: Trial | None = None

    def add(self, ids: Sequence[int], own: bool, logprobs: Sequence[float] | None = None) -> None:
        self.completion_ids += ids
        self.mask += [int(own)] * len(ids)
        if logprobs is None:
            logprobs = [0.0] * len(ids)
        self.logprobs += logprobs[: len(ids)]


class Sampler:
    """Rolls a policy out on an env, and parses its completions as `TextActions` does.

    Args:
        max_tokens: The limit on all tokens after the first prompt, whoever wrote them. An episode
            that reaches it fails.
        stop_ids: The tokens that end a turn, beside the tokenizer's end token.
        template_options: Options for `apply_chat_template`, such as `enable_thinking`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        tokenizer: Any,
        max_tokens: int,
        stop_ids: Collection[int] = (),
        template_options: Json | None = None,
    ) -> None:
        if not tokenizer.chat_template:
            raise InputError(
                "the tokenizer has no chat template; use an instruct model's, or set chat_template"
            )
        if not (isinstance(max_tokens, int) and max_tokens > 0):
            raise InputError(
                f"the limit on a rollout's tokens must be a whole number from 1, not {max_tokens!r}"
            )
        self._tokenizer = tokenizer
        self._max_tokens = max_tokens
        self._options = template_options or {}
        self._stop_ids = {*stop_ids, tokenizer.eos_token_id}
        control = [
            token.content for token in tokenizer.added_tokens_decoder.values() if token.special
        ]
        self._control = re.compile("|".join(map(re.escape, control or [tokenizer.eos_token])))
        if not isinstance(env, TextActions):
            # Some templates silently drop the tools.
            knows_tools = _MARKER in self._render([_USER], [_MARKER_TOOL])
            env = TextActions(env, plain=not knows_tools)
        self._env = env
        # Batches are reused, so that an outage that lasts for several of them is noticed.
        self._batches: dict[tuple[int, int], VectorEnv] = {}

    def sample(
        self, generate: Generate, seeds: Sequence[int], group_size: int = 1
    ) -> list[Rollout]:
        """Play `group_size` rollouts for each seed, all at the same time."""
        shape = len(seeds) * group_size, group_size
        if shape not in self._batches:
            self._batches[shape] = VectorEnv(self._env, *shape, autoreset_mode="Disabled")
        batch = self._batches[shape]
        conversations, infos = batch.reset(seed=seeds)
        starts = zip(conversations, infos["tools"], infos["scored"], strict=True)
        rollouts = [self._start(messages, tools, scored) for messages, tools, scored in starts]
        while True:
            unfinished = [index for index, env in enumerate(batch.envs) if not env.trial]
            if not unfinished:
                return rollouts
            ready = [index for index in unfinished if not batch.envs[index].episode.stop]
            with_room = {}
            for index in ready:
                if self._add_new_messages(rollouts[index], conversations[index]):
                    with_room[index] = rollouts[index]
            texts = self._generate_turns(generate, with_room)
            for index in ready:
                if index not in texts:
                    batch.envs[index].episode.end(Stop.MAX_TOKENS)
            actions = [texts.get(index) for index in range(batch.num_envs)]
            conversations, rewards, *_ = batch.step(actions)
            for index in unfinished:
                self._add_reward(rollouts[index], float(rewards[index]), batch.envs[index].trial)

    def _start(self, messages: list[Json], tools: list[Json] | None, scored: bool) -> Rollout:
        if not scored:  # An outage kept the user from opening.
            return Rollout([])
        if self._env.plain:
            tools = None
        return Rollout(self._encode(self._render(messages, tools)))

    def _room(self, rollout: Rollout) -> int:
        return self._max_tokens - len(rollout.completion_ids)

    def _add_new_messages(self, rollout: Rollout, messages: list[Json]) -> bool:
        """Add what followed the policy's last turn. Returns False if that would leave no room."""
        ids = self._continuation(rollout, messages)
        if len(ids) >= self._room(rollout):
            return False
        rollout.add(ids, own=False)
        return True

    def _generate_turns(self, generate: Generate, rollouts: dict[int, Rollout]) -> dict[int, str]:
        """Add one turn of the policy to each rollout. Returns the texts of those that fit."""
        if not rollouts:
            return {}
        prompts = [rollout.prompt_ids + rollout.completion_ids for rollout in rollouts.values()]
        sampled, logprobs = generate(prompts)
        texts = {}
        for position, (index, ids) in enumerate(zip(rollouts, sampled, strict=True)):
            rollout = rollouts[index]
            ids = ids[: self._room(rollout)]
            rollout.add(ids, own=True, logprobs=logprobs[position] if logprobs else None)
            if ids and ids[-1] in self._stop_ids:
                texts[index] = self._tokenizer.decode(ids[:-1])
        return texts

    def _continuation(self, rollout: Rollout, messages: list[Json]) -> list[int]:
        """The tokens that lead from the policy's last one to its next turn."""
        if not rollout.completion_ids:
            return []
        last = max(
            index for index, message in enumerate(messages) if message["role"] == "assistant"
        )
        # Render the new messages after a dummy turn, and keep what follows that turn's text.
        dummy = [_USER, {"role": "assistant", "content": _MARKER}]
        _, _, text = self._render([*dummy, *messages[last + 1 :]]).partition(_MARKER)
        stop_token = self._tokenizer.decode(rollout.completion_ids[-1:])
        return self._encode(text.removeprefix(stop_token))

    def _add_reward(self, rollout: Rollout, reward: float, trial: Trial | None) -> None:
        rollout.trial = trial
        if math.isnan(reward):
            rollout.reward = None
            rollout.mask = [0] * len(rollout.mask)
        else:
            rollout.reward = (rollout.reward or 0.0) + reward

    def _render(self, messages: list[Json], tools: list[Json] | None = None) -> str:
        safe = [message | {"content": self._escape(message["content"])} for message in messages]
        options = {
            "tools": tools or None,
            "tokenize": False,
            "add_generation_prompt": True,
            **self._options,
        }
        return str(self._tokenizer.apply_chat_template(safe, **options))

    def _escape(self, text: str) -> str:
        """Put a space into each control token that a user or tool wrote, to make it plain text."""
        return self._control.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))
