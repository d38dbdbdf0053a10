from importlib.resources import files

from agentgym_eval import Domain

from .records import fill_from_json

_SUITE = str(files("agentgym_eval.benchmarks") / "retail")

retail = Domain(
    "retail",
    policy="policy.md",
    seed=f"{_SUITE}/world.sql",
    fill=fill_from_json,
    suite=_SUITE,
    foreign_keys=False,  # the tools check every id themselves, and switching enforcement costs each reset
)
