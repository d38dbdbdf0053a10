"""TRL's GRPO on an env: whole conversations, trained on the policy's tokens alone."""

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
        for name in options.keys() & _REPLACED:
            raise InputError(
                f"{name} cannot be given, since tasks, tools and rewards come from the env and its seeds"
            )
        datasets = {
            "train_dataset": _dataset(seeds),
            "eval_dataset": None if eval_seeds is None else _dataset(eval_seeds),
        }
        super().__init__(model, env_reward, args, rollout_func=_roll_out, **datasets, **options)
        self.sampler = Sampler(
            env,
            self._tokenizer,
            self.max_completion_length,
            self.eos_token_ids,
            self.chat_template_kwargs,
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
    """TRL leaves None out of its group's baseline, and gives it no advantage."""
    return episode_return


def _dataset(seeds: Iterable[int]) -> Any:
    """TRL hands a rollout only the prompt column, so that holds the seed. The model never sees it."""
    return Dataset.from_dict({"prompt": [str(int(seed)) for seed in seeds]})


def _roll_out(prompts: list[str], trainer: GRPOTrainer) -> Json:
    training = trainer.model.training
    # A process may hold only part of a group.
    size = math.gcd(
        len(prompts), trainer.num_generations if training else trainer.num_generations_eval
    )
    trainer.rollouts = rollouts = trainer.sampler.sample(
        trainer._one_turn, list(map(int, prompts[::size])), size
    )
    scored = [
        bool(rollout.trial and rollout.trial.passed)
        for rollout in rollouts
        if rollout.reward is not None
    ]
    trainer._log_metric("env/unscored", 1 - len(scored) / len(rollouts))
    undecided = [rollout for rollout in rollouts if rollout.trial and rollout.trial.undecided]
    trainer._log_metric("env/undecided", len(undecided) / len(rollouts))
    trainer._log_metric("env/passed", sum(scored) / len(scored) if scored else math.nan)
    filler = trainer.eos_token_ids[:1]  # TRL needs a token even where the user never opened
    return {
        "prompt_ids": [rollout.prompt_ids or filler for rollout in rollouts],
        "completion_ids": [rollout.completion_ids or filler for rollout in rollouts],
        "env_mask": [rollout.mask or [0] for rollout in rollouts],
        "logprobs": [rollout.logprobs or [0.0] for rollout in rollouts]
        if trainer.use_vllm
        else None,
        "episode_return": [rollout.reward for rollout in rollouts],
    }
