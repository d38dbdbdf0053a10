"""Make a baseline, pass a harmless change, and block one that breaks a refund path.

Run it with: python examples/gate/story.py
"""

import stand_ins

import agentgym_eval as ag
from agentgym_eval.gate import gate

tasks = [task.id for task in stand_ins.known_tasks().values()]
options = {"tasks": tasks, "user": None, "ledger": None, "quiet": True}

baseline = ag.evaluate("retail", stand_ins.released, trials=12, **options)
print(f"Baseline: {baseline.passed} of {baseline.scored} trials passed\n")

for candidate in [stand_ins.reworded, stand_ins.broken]:
    print(gate("retail", candidate, baseline, trials=12, **options), end="\n\n")
