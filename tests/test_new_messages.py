from helpers import LIBRARY, RENEW

import agentgym_eval as ag
from agentgym_eval import rl


def test_plain_text_gives_its_guide_only_once():
    whole = rl.TextActions(ag.make(LIBRARY), plain=True)
    parts = rl.TextActions(ag.make(LIBRARY, observe="new"), plain=True)
    whole.reset(seed=0)
    assert parts.reset(seed=0)[0] + parts.step(RENEW)[0] == whole.step(RENEW)[0]
