import json
from collections import Counter

import numpy as np
import pytest
from helpers import LIBRARY

import agentgym_eval as ag
from agentgym_eval import rl


@pytest.fixture(scope="module")
def env():
    return ag.make("retail", split="train", difficulty=[1, 2])


def test_draws_go_where_outcomes_are_mixed_and_survive_saving(env):
    curriculum = rl.Curriculum(env)
    tasks = [env.task_of(seed) for seed in curriculum.seeds(120)]
    for task in tasks:
        outcomes = [True, False] if "difficulty:2" in task.tags else [True, True]
        curriculum.record([task.id] * 16, outcomes * 8)
    saved = json.loads(json.dumps(curriculum.state()))
    seeds = curriculum.seeds(40)
    assert Counter("difficulty:2" in env.task_of(seed).tags for seed in seeds)[True] > 30
    assert rl.Curriculum(env, state=saved).seeds(10) == seeds[:10]


def test_the_rate_follows_the_policy_and_leaves_out_outages():
    curriculum = rl.Curriculum(ag.make(LIBRARY))
    curriculum.record(["renew"] * 3, [np.True_, None, np.nan])
    assert curriculum.rates() == {"task:renew": 1.0}
    curriculum.record(["renew"] * 400, [1] * 300 + [0] * 100)
    assert curriculum.rates()["task:renew"] < 0.1
    assert len(curriculum.seeds(3)) == 3
    with pytest.raises(ag.InputError, match=r"not 0\.5"):
        curriculum.record(["renew"], [0.5])
    with pytest.raises(ag.InputError, match="state must be"):
        rl.Curriculum(ag.make(LIBRARY), state={})
