"""One asynchronous rollout for each sample, in verl and in slime.

verl: list `{name: agentgym, _target_: verl_and_slime.AgentLoop}` in the file that
`rollout.agent.agent_loop_config_path` names. Give each row of the dataset the `agent_name`
"agentgym" and a `seed` in its `extra_info`.

slime: pass `--custom-generate-function-path verl_and_slime.generate`, and give each row a `seed` in
its `metadata`.
"""

from functools import cache
from uuid import uuid4

import agentgym_eval as ag
from agentgym_eval import rl

STOP_IDS = []  # The `eos_token_id` list of the model's generation config.


@cache
def make_sampler(tokenizer, max_tokens):
    return rl.Sampler(ag.make("retail", split="train"), tokenizer, max_tokens, STOP_IDS)


async def scored_rollout(sampler, one_turn, seed):
    """Play again after an outage, since both trainers want a number and any number would teach."""
    for _ in range(3):
        rollout = await sampler.rollout(one_turn, seed)
        if rollout.reward is not None:
            return rollout
    raise ag.Unscored(f"seed {seed} met an outage three times: {rollout.trial.reason}")


class AgentLoop:
    """verl makes one for each sample. Its prompt and response lengths must hold the episode."""

    def __init__(self, trainer_config, server_manager, tokenizer, **_):
        limit = trainer_config.config.actor_rollout_ref.rollout.response_length
        self.sampler = make_sampler(tokenizer, limit)
        self.servers = server_manager

    async def run(self, sampling_params, **row):
        from verl.experimental.agent_loop.agent_loop import AgentLoopOutput

        request_id = uuid4().hex  # It keeps the episode on one server, which has its prefix cached.

        async def one_turn(ids, room):
            turn = await self.servers.generate(
                request_id, prompt_ids=ids, sampling_params=dict(sampling_params)
            )
            return turn.token_ids, turn.log_probs

        rollout = await scored_rollout(self.sampler, one_turn, row["extra_info"]["seed"])
        return AgentLoopOutput(
            prompt_ids=rollout.prompt_ids,
            response_ids=rollout.completion_ids,
            response_mask=rollout.mask,
            response_logprobs=rollout.logprobs if sampling_params.get("logprobs") else None,
            reward_score=rollout.reward,
            metrics={},
        )


class Aborted(Exception):
    """slime stopped the request, which is no fault of the policy."""


async def generate(args, sample, sampling_params):
    """slime's hook."""
    from slime.rollout.sglang_rollout import GenerateState
    from slime.utils.http_utils import post

    tokenizer = GenerateState(args).tokenizer
    url = f"http://{args.sglang_router_ip}:{args.sglang_router_port}/generate"

    async def one_turn(ids, room):
        params = sampling_params | {"max_new_tokens": room}
        request = {"input_ids": ids, "sampling_params": params, "return_logprob": True}
        meta = (await post(url, request))["meta_info"]
        if meta["finish_reason"]["type"] == "abort":
            raise Aborted
        tokens = meta["output_token_logprobs"]
        return [token[1] for token in tokens], [token[0] for token in tokens]

    sampler = make_sampler(tokenizer, sampling_params["max_new_tokens"])
    try:
        rollout = await scored_rollout(sampler, one_turn, sample.metadata["seed"])
    except Aborted:
        sample.status = sample.Status.ABORTED
        return sample
    sample.tokens = rollout.prompt_ids + rollout.completion_ids
    sample.response = tokenizer.decode(rollout.completion_ids)
    sample.response_length = len(rollout.completion_ids)
    sample.loss_mask = rollout.mask
    sample.rollout_log_probs = rollout.logprobs
    sample.reward = rollout.reward
    sample.status = sample.Status.COMPLETED
    if rollout.trial.stop.truncated:
        sample.status = sample.Status.TRUNCATED
    return sample
