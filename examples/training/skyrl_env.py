"""Any suite as a SkyRL env. Import this file in SkyRL's entry point, to register `agentgym`.

A row of the dataset has `env_class: agentgym`, a `suite`, a `seed` and optionally a `split`. Its
prompt is not used, since the episode opens the conversation. An outage raises `ag.Unscored`.
"""

from functools import cache

from skyrl_gym.envs import register
from skyrl_gym.envs.base_text_env import BaseTextEnv, BaseTextEnvStepOutput

import agentgym_eval as ag
from agentgym_eval import rl


@cache
def loaded(suite: str, split: str | None) -> rl.TextActions:
    """SkyRL makes an env for each rollout, and a fork is far cheaper than loading the suite."""
    return rl.TextActions(ag.make(suite, split=split), plain=True)


class AgentGymEnv(BaseTextEnv):
    def __init__(self, env_config: object, extras: dict) -> None:
        super().__init__()
        self.env = loaded(extras["suite"], extras.get("split", "train")).fork()
        self.seed = int(extras["seed"])

    def init(self, prompt: list[dict]) -> tuple[list[dict], dict]:
        messages, info = self.env.reset(seed=self.seed)
        return messages, {"task": info["task"]}

    def step(self, action: str) -> BaseTextEnvStepOutput:
        self.turns += 1
        messages, reward, terminated, truncated, info = self.env.step(action)
        done = terminated or truncated
        # In plain form, all that follows the policy's turn is one user message.
        observations = [] if done else messages[-1:]
        return BaseTextEnvStepOutput(
            observations=observations, reward=reward, done=done, metadata=info
        )

    def close(self) -> None:
        self.env.close()


register(id="agentgym", entry_point=AgentGymEnv)
