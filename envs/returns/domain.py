from importlib.resources import files

from agentgym_eval import Domain

returns = Domain(
    "returns",
    policy="policy.md",
    seed="schema.sql",
    suite=str(files("agentgym_eval.benchmarks") / "returns"),
    generate="agentgym_eval.envs.returns.suite:write_suite",
    training="agentgym_eval.envs.returns.suite:TrainingWorld",
)
