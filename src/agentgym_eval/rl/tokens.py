"""Play episodes as token ids, for any trainer that has a Hugging Face tokenizer.

A chat template may rewrite earlier turns, and text may not encode back to the ids that were
sampled. So a conversation is rendered only once, at its start. From then on it grows by the sampled
ids and by the environment's new messages.
"""

import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from .._util.threads import run_in_background
from ..errors import InputError
from ..message import Json
from ..trial import Stop, Trial
from .templates import ChatTemplate, check_tokenizer
from .text import TextActions
from .vector import VectorEnv, finish_all
from .wrappers import MaskUnscored

Generate = Callable[
    [list[list[int]]], tuple[Sequence[Sequence[int]], Sequence[Sequence[float]] | None]
]
"""Continues each prompt by one turn.

It returns the ids, including the stop token, and their log probabilities or None.
"""

GenerateOne = Callable[[list[int], int], Awaitable[tuple[Sequence[int], Sequence[float] | None]]]
"""The same for one prompt. It is also told how many tokens there is room for."""

# Hundreds of rollouts may run at once, and one short outage that hits them all must not stop them.
_PATIENCE = 1000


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
        self.logprobs += map(float, logprobs[: len(ids)])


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
        if not (isinstance(max_tokens, int) and max_tokens > 0):
            raise InputError(
                f"the limit on a rollout's tokens must be a whole number from 1, not {max_tokens!r}"
            )
        check_tokenizer(tokenizer)
        self._tokenizer = tokenizer
        self._max_tokens = max_tokens
        self._stop_ids = {*stop_ids, tokenizer.eos_token_id}
        self._template = ChatTemplate(tokenizer, self._stop_ids, template_options or {})
        if not isinstance(env, TextActions):
            env = TextActions(env, plain=not self._template.shows_tools)
        if not env.plain:
            self._template.check_tools()
        if env.unwrapped.observe != "all":
            raise InputError("a Sampler needs whole conversations, so leave out observe='new'")
        self._env = env
        self._masked = MaskUnscored(env, _PATIENCE)
        # Batches are reused, so that an outage that lasts for several of them is noticed.
        self._batches: dict[tuple[int, int], VectorEnv] = {}

    async def rollout(
        self, generate: GenerateOne, seed: int, options: Json | None = None
    ) -> Rollout:
        """Play one episode on a fork of the env. Any number of these may run at the same time.

        Args:
            generate: Takes the ids so far and the room that is left. Returns the ids of one turn,
                with its stop token, and their log probabilities or None.
            options: Those of the env's `reset`.
        """
        env = self._masked.fork()
        try:
            messages, info = await env.areset(seed=int(seed), options=options)
            play = self._start(env, messages, info["tools"], info["scored"])
            while not env.trial:
                if self._make_prompt(play):
                    self._add_turn(play, *await generate(play.ids(), self._room(play)))
                await play.step()
            return play.rollout
        finally:
            env.close()

    def sample(
        self, generate: Generate, seeds: Sequence[int], group_size: int = 1
    ) -> list[Rollout]:
        """Play `group_size` rollouts for each seed, in lock-step, for a batch `generate`."""
        shape = len(seeds) * group_size, group_size
        if shape not in self._batches:
            self._batches[shape] = VectorEnv(self._env, *shape, autoreset_mode="Disabled")
        batch = self._batches[shape]
        conversations, infos = batch.reset(seed=seeds)
        starts = zip(batch.envs, conversations, infos["tools"], infos["scored"], strict=True)
        plays = [self._start(*start) for start in starts]
        unfinished = plays
        while unfinished:
            ready = [play for play in unfinished if self._make_prompt(play)]
            if ready:
                # It runs on the caller's thread, where torch keeps its device and gradient mode.
                sampled, logprobs = generate([play.ids() for play in ready])
                if logprobs is None:
                    logprobs = []
                for position, (play, ids) in enumerate(zip(ready, sampled, strict=True)):
                    self._add_turn(play, ids, logprobs[position] if len(logprobs) else None)
            run_in_background(finish_all(play.step() for play in unfinished))
            unfinished = [play for play in unfinished if not play.env.trial]
        return [play.rollout for play in plays]

    def _start(
        self, env: MaskUnscored, messages: list[Json], tools: list[Json] | None, scored: bool
    ) -> "_Play":
        if not scored:  # An outage kept the user from opening.
            return _Play(env, messages, Rollout([]))
        if self._env.plain:
            tools = None
        return _Play(env, messages, Rollout(self._template.opening(messages, tools)))

    def _room(self, play: "_Play") -> int:
        return self._max_tokens - len(play.rollout.completion_ids)

    def _make_prompt(self, play: "_Play") -> bool:
        """Add what followed the policy's last turn. Returns whether it gets another turn."""
        if play.env.episode.stop:
            return False
        if not play.rollout.completion_ids:
            return True
        ids = self._template.continuation(play.messages, play.rollout.completion_ids[-1])
        if len(ids) >= self._room(play):
            play.env.episode.end(Stop.MAX_TOKENS)
            return False
        play.rollout.add(ids, own=False)
        return True

    def _add_turn(
        self, play: "_Play", ids: Sequence[int], logprobs: Sequence[float] | None
    ) -> None:
        if logprobs is not None and len(logprobs) < len(ids):
            raise InputError(f"generate gave {len(ids)} ids but {len(logprobs)} log probabilities")
        # Reasoning that the prompt opened is still reasoning if the policy never closes it.
        latest = play.rollout.completion_ids or play.rollout.prompt_ids
        prompt_end = self._tokenizer.decode(latest[-16:]).rstrip()
        opened = "<think>" if prompt_end.endswith("<think>") else ""
        ids = [int(token) for token in ids[: self._room(play)]]  # it may be an array or a tensor
        play.rollout.add(ids, own=True, logprobs=logprobs)
        if ids and ids[-1] in self._stop_ids:
            play.action = opened + self._tokenizer.decode(ids[:-1])
        else:
            play.env.episode.end(Stop.MAX_TOKENS)


@dataclass
class _Play:
    """A rollout in progress."""

    env: MaskUnscored
    messages: list[Json]
    rollout: Rollout
    action: str | None = None
    """The policy's turn that the env has yet to take. An episode that has ended needs none."""

    def ids(self) -> list[int]:
        return self.rollout.prompt_ids + self.rollout.completion_ids

    async def step(self) -> None:
        self.messages, reward, *_ = await self.env.astep(self.action)
        self.action = None
        rollout = self.rollout
        rollout.trial = self.env.trial
        if math.isnan(reward):
            rollout.reward = None
            rollout.mask = [0] * len(rollout.mask)
        else:
            rollout.reward = (rollout.reward or 0.0) + float(reward)
