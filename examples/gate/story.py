"""Make a baseline, pass a harmless change, and block one that breaks a refund path: python examples/gate/story.py"""

import stand_ins

import agentgym_eval as ag
from agentgym_eval.gate import gate

options = {"user": None, "ledger": None, "quiet": True}

baseline = ag.evaluate("retail", stand_ins.released, trials=16, **options)
print(f"Baseline: {baseline.passed} of {baseline.scored} trials passed\n")

for candidate in [stand_ins.reworded, stand_ins.broken]:
    print(gate("retail", candidate, baseline, trials=16, **options), end="\n\n")
