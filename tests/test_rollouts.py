"""Asynchronous rollouts, and the chat templates that they go through."""

import asyncio
import re
import runpy
import sys
from importlib.metadata import distribution
from types import SimpleNamespace as Bag

import numpy as np
import pytest
from helpers import ANSWER, LIBRARY
from model_server import Raw
from test_training import CALL, EXAMPLES, Tokenizer, ids_of, masked, scripted

import agentgym_eval as ag
from agentgym_eval import rl
from agentgym_eval.rl.templates import ChatTemplate


def policy(*turns):
    remaining = iter(turns)

    async def generate(ids, room):
        turn = next(remaining)
        return turn, [-0.5] * len(turn)

    return generate


def solver():
    return policy(ids_of(CALL), ids_of(ANSWER))


@pytest.mark.parametrize("limit", [20, len(CALL) + 5, 1000])
def test_a_rollout_is_the_same_alone_and_in_a_batch(limit):
    sampler = rl.Sampler(ag.make(LIBRARY), Tokenizer(), limit)
    alone = asyncio.run(sampler.rollout(solver(), 7))
    (batched,) = sampler.sample(scripted(CALL, ANSWER), [7])
    assert vars(alone) | {"trial": None} == vars(batched) | {"trial": None}
    assert alone.reward == alone.trial.passed == (limit == 1000)


def test_reasoning_that_the_prompt_opened_is_not_spoken():
    class Thinking(Tokenizer):
        def apply_chat_template(self, messages, **options):
            return super().apply_chat_template(messages, **options) + "<think>\n"

    sampler = rl.Sampler(ag.make(LIBRARY), Thinking(), 1000)
    closed = policy(ids_of(f"Hm.</think>{CALL}"), ids_of(f"So.</think>{ANSWER}"))
    assert asyncio.run(sampler.rollout(closed, 0)).reward == 1
    unclosed = asyncio.run(sampler.rollout(policy(ids_of("They seem dim.")), 0))
    assert [m.spoken for m in unclosed.trial.messages if m.role == "assistant"] in ([], [""])


def test_a_rollout_does_not_wait_for_another():
    sampler = rl.Sampler(ag.make(LIBRARY), Tokenizer(), 1000)

    async def both():
        async def slow(ids, room):
            await quick
            return ids_of(""), None

        quick = asyncio.ensure_future(sampler.rollout(solver(), 0))
        return await sampler.rollout(slow, 0), await quick

    assert [rollout.reward for rollout in asyncio.run(both())] == [0.0, 1.0]


@pytest.mark.parametrize("before", [[], ["Hello."]])
def test_an_outage_is_no_reward(server, before):
    user = server.model("user", *before, Raw({"error": {"message": "revoked"}}, 401))
    sampler = rl.Sampler(ag.make(LIBRARY, user=user), Tokenizer(), 1000)
    rollout = asyncio.run(sampler.rollout(solver(), 0))
    assert rollout.reward is None and rollout.trial.outage and not any(rollout.mask)


@pytest.mark.parametrize(
    ("role", "reason"), [("tool", "cannot be used"), ("user", "drops the user's text")]
)
def test_a_template_that_drops_messages_is_refused(role, reason):
    class Dropping(Tokenizer):
        def apply_chat_template(self, messages, **options):
            kept = [message for message in messages if message["role"] != role]
            return super().apply_chat_template(kept, **options)

    with pytest.raises(ag.InputError, match=reason):
        rl.Sampler(ag.make(LIBRARY), Dropping(), 1000)


@pytest.mark.parametrize(
    ("given", "way"),
    [("a/model", "AutoTokenizer"), (None, "AutoTokenizer"), (Bag(tokenizer=1), "its .tokenizer")],
)
def test_what_is_no_tokenizer_is_refused(given, way):
    with pytest.raises(ag.InputError, match=f"expected a Hugging Face tokenizer.*{way}"):
        rl.Sampler(ag.make(LIBRARY), given, 1000)


def test_a_policy_may_give_arrays():
    def generate(prompts):
        ids = np.array([ids_of(ANSWER)] * len(prompts))
        return ids, np.full(ids.shape, -0.5)

    rollout, _ = rl.Sampler(ag.make(LIBRARY), Tokenizer(), 1000).sample(generate, [0, 1])
    assert rollout.completion_ids[:3] == ids_of(ANSWER)[:3]
    assert {type(each) for each in rollout.completion_ids + rollout.logprobs} == {int, float}


def test_a_template_without_tools_is_refused_where_plain_text_was_turned_off():
    with pytest.raises(ag.InputError, match="drops the tools"):
        rl.Sampler(rl.TextActions(ag.make(LIBRARY)), Tokenizer(knows_tools=False), 1000)


def test_the_example_fills_in_what_verl_and_slime_read(monkeypatch):
    example = runpy.run_path(str(EXAMPLES / "verl_and_slime.py"))
    env, turn = ag.make(LIBRARY), solver()
    monkeypatch.setattr(ag, "make", lambda *_, **__: env)

    async def serve(request_id, *, prompt_ids, sampling_params):
        ids, logprobs = await turn(prompt_ids, 0)
        return Bag(token_ids=ids, log_probs=logprobs)

    async def post(url, request):
        ids, logprobs = await turn(request["input_ids"], 0)
        tokens = [[logprob, token, None] for logprob, token in zip(logprobs, ids, strict=True)]
        return {"meta_info": {"finish_reason": {"type": finish}, "output_token_logprobs": tokens}}

    for name, module in {
        "verl.experimental.agent_loop.agent_loop": Bag(AgentLoopOutput=Bag),
        "slime.rollout.sglang_rollout": Bag(GenerateState=lambda _: Bag(tokenizer=Tokenizer())),
        "slime.utils.http_utils": Bag(post=post),
    }.items():
        monkeypatch.setitem(sys.modules, name, module)
    config = Bag(config=Bag(actor_rollout_ref=Bag(rollout=Bag(response_length=1000))))
    loop = example["AgentLoop"](config, Bag(generate=serve), Tokenizer(), processor=None)
    output = asyncio.run(loop.run({"logprobs": True}, extra_info={"seed": 0}))
    assert (output.reward_score, sum(output.response_mask)) == (1.0, len(CALL + ANSWER) + 2)

    args = Bag(sglang_router_ip="127.0.0.1", sglang_router_port=0)
    for finish, reward in [("abort", None), ("stop", 1.0)]:
        turn = solver()
        sample = Bag(metadata={"seed": 0}, reward=None)
        sample.Status = Bag(COMPLETED="stop", ABORTED="abort")
        asyncio.run(example["generate"](args, sample, {"max_new_tokens": 1000}))
        assert (sample.status, sample.reward) == (finish, reward)
    assert sample.tokens == output.prompt_ids + output.response_ids
    assert sample.loss_mask == output.response_mask
    assert sample.rollout_log_probs == output.response_logprobs


# The tokens that end a turn, where the template has them.
STOPS = [
    "<|im_end|>",
    "<|eot_id|>",
    "<|eot|>",
    "<|call|>",
    "<|end|>",
    "<turn|>",
    "<|tool_response>",
    "<end_of_turn>",
    "</s>",
    "<|observation|>",
    "</assistant>",
    "<|content_model_end_sampling|>",
    "<|END_OF_TURN_TOKEN|>",
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
    "<end_of_utterance>",
]
TAKE_ONLY_PARTS = r"(idefics\d|llava_next|smolvlm)(_training)?"
AFTER_A_CALL = {
    "gemma4": (
        "<|tool_response>",
        'response:opening_hours{value:<|"|>9 to 5<|"|>}<tool_response|>',
    ),
    "gptoss": (
        "<|call|>",
        '<|start|>functions.opening_hours to=assistant<|channel|>commentary<|message|>"9 to 5"'
        "<|end|><|start|>assistant",
    ),
    "mistral_nemo": (
        "</s>",
        '[TOOL_RESULTS]{"content": 9 to 5, "call_id": "call00001"}[/TOOL_RESULTS]',
    ),
    "qwen3": (
        "<|im_end|>",
        "\n<|im_start|>user\n<tool_response>\n9 to 5\n</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n",
    ),
}
HOURS = '<tool_call>{"name": "opening_hours", "arguments": {}}</tool_call>'


def trl_templates():
    folder = distribution("trl").locate_file("trl/chat_templates")
    return {file.stem: file.read_text("utf-8") for file in sorted(folder.glob("*.jinja"))}


def byte_tokenizer(template):
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    level = tokenizers.pre_tokenizers.ByteLevel
    vocabulary = {letter: number for number, letter in enumerate(sorted(level.alphabet()))}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.pre_tokenizer = level(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens(STOPS)
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def play(template, stop, *texts):
    tokenizer = byte_tokenizer(template)
    sampler = rl.Sampler(ag.make(LIBRARY), tokenizer, 9000, tokenizer.convert_tokens_to_ids(STOPS))
    turns = [tokenizer.encode(text + stop, add_special_tokens=False) for text in texts]
    rollout = asyncio.run(sampler.rollout(policy(*turns), 7))
    assert masked(rollout, 1) == [token for turn in turns for token in turn]
    return rollout, tokenizer.decode(rollout.prompt_ids), tokenizer.decode(masked(rollout, 0))


@pytest.mark.templates
def test_every_template_of_trl_shows_the_whole_episode_or_is_refused():
    templates, refused = trl_templates(), {}
    for name, template in templates.items():
        try:
            rollout, prompt, others = play(template, "</s>", "Card?", HOURS * 2, CALL, ANSWER)
        except ag.InputError as error:
            refused[name] = str(error)
            continue
        assert rollout.reward == 1.0, name
        assert all(text in prompt for text in ["Keep the atlas", "Check the card", "Extend a"]), (
            name
        )
        assert others.count("9 to 5") == 2 and "40112" in others, name
        assert not re.search("AGENTGYM|PROBE|Extend a loan", others), name
    assert set(refused) == {name for name in templates if re.fullmatch(TAKE_ONLY_PARTS, name)}


@pytest.mark.templates
@pytest.mark.parametrize("name", AFTER_A_CALL)
def test_exactly_the_result_follows_a_call(name):
    stop, result = AFTER_A_CALL[name]
    assert play(trl_templates()[name], stop, HOURS, "")[2] == result


@pytest.mark.templates
def test_a_users_reply_follows_the_stop_token_as_each_template_has_it():
    roles = ["user", "assistant", "user"]
    messages = [{"role": role, "content": f"TURN{n}"} for n, role in enumerate(roles)]
    stops = [*STOPS, "<|user|>"]  # GLM ends a turn by starting the user's.
    for name, template in trl_templates().items():
        if re.fullmatch(TAKE_ONLY_PARTS, name):
            continue
        tokenizer = byte_tokenizer(template)
        tokenizer.add_tokens(stops)
        whole = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        ids = tokenizer.encode(whole.partition("TURN1")[2], add_special_tokens=False)
        stop_ids = tokenizer.convert_tokens_to_ids(stops)
        end = next(place for place, token in enumerate(ids) if token in stop_ids)
        chat = ChatTemplate(tokenizer, stop_ids, {})
        assert chat.continuation(messages, ids[end]) == ids[end + 1 :], name


@pytest.mark.templates
def test_a_missing_stop_token_is_named():
    with pytest.raises(ag.InputError, match=r"<\|tool_response>.* to stop_ids"):
        rl.Sampler(ag.make(LIBRARY), byte_tokenizer(trl_templates()["gemma4"]), 1000)
