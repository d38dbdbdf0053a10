"""Train with TRL's GRPO on an env. Only the policy's tokens of each conversation are trained on."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium as gym

from ..errors import InputError, needs_extra
from ..message import Json
from ..rl import Rollout, Sampler

with needs_extra("trl"):
    import trl
    from datasets import Dataset

_REPLACED = {
    "train_dataset",
    "eval_dataset",
    "reward_funcs",
    "tools",
    "rollout_func",
    "environment_factory",
}


class GRPOTrainer(trl.GRPOTrainer):  # type: ignore[misc]
    """Takes an env and seeds in place of a dataset and reward functions. Other options go to TRL.

    Args:
        seeds: Each one gives a group of rollouts on one task.
        eval_seeds: The same, for `evaluate`.
    """

    def __init__(
        self,
        model: Any,
        env: gym.Env[Any, Any],
        args: Any = None,
        seeds: Iterable[int] = range(10_000),
        eval_seeds: Iterable[int] | None = None,
        **options: Any,
    ) -> None:
        replaced = options.keys() & _REPLACED
        if replaced:
            raise InputError(
                f"{min(replaced)} cannot be given, since tasks, tools and rewards come from the "
                "env and its seeds"
            )
        datasets = {"train_dataset": _dataset(seeds), "eval_dataset": None}
        if eval_seeds is not None:
            datasets["eval_dataset"] = _dataset(eval_seeds)
        super().__init__(model, env_reward, args, rollout_func=_roll_out, **datasets, **options)
        self.sampler = Sampler(
            env,
            self._tokenizer,
            max_tokens=self.max_completion_length,
            stop_ids=self.eos_token_ids,
            template_options=self.chat_template_kwargs,
        )
        self.rollouts: list[Rollout] = []
        """The latest batch."""

    def _one_turn(
        self, prompts: list[list[int]]
    ) -> tuple[list[list[int]], list[list[float]] | None]:
        # TRL has no public way to sample from ids on whichever backend was configured.
        ids, logprobs, _ = self._generate_single_turn(prompts, None, 1)
        return ids, logprobs


def env_reward(episode_return: Sequence[float | None], **_: Any) -> Sequence[float | None]:
    """The reward function. TRL leaves a None out of its group's mean, and gives it no advantage."""
    return episode_return


def _dataset(seeds: Iterable[int]) -> Any:
    """A dataset whose prompts are seeds, since TRL gives a rollout nothing but the prompt.

    The model never sees them.
    """
    return Dataset.from_dict({"prompt": [str(int(seed)) for seed in seeds]})


def _roll_out(prompts: list[str], trainer: GRPOTrainer) -> Json:
    """Play the episodes for one batch. TRL repeats each prompt once for each member of a group."""
    training = trainer.model.training
    generations = trainer.num_generations if training else trainer.num_generations_eval
    group_size = math.gcd(len(prompts), generations)  # A process may hold only part of a group.
    seeds = [int(prompt) for prompt in prompts[::group_size]]
    rollouts = trainer.sampler.sample(trainer._one_turn, seeds, group_size)
    trainer.rollouts = rollouts
    _log_outcomes(trainer, rollouts)

    filler = trainer.eos_token_ids[:1]  # TRL needs a token even where the user never opened
    logprobs = None
    if trainer.use_vllm:
        logprobs = [rollout.logprobs or [0.0] for rollout in rollouts]
    return {
        "prompt_ids": [rollout.prompt_ids or filler for rollout in rollouts],
        "completion_ids": [rollout.completion_ids or filler for rollout in rollouts],
        "env_mask": [rollout.mask or [0] for rollout in rollouts],
        "logprobs": logprobs,
        "episode_return": [rollout.reward for rollout in rollouts],
    }


def _log_outcomes(trainer: GRPOTrainer, rollouts: list[Rollout]) -> None:
    scored = [rollout for rollout in rollouts if rollout.reward is not None]
    passed = [rollout for rollout in scored if rollout.trial and rollout.trial.passed]
    undecided = [rollout for rollout in rollouts if rollout.trial and rollout.trial.undecided]
    trainer._log_metric("env/unscored", 1 - len(scored) / len(rollouts))
    trainer._log_metric("env/undecided", len(undecided) / len(rollouts))
    trainer._log_metric("env/passed", len(passed) / len(scored) if scored else math.nan)
