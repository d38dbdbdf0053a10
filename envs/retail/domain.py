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
    generate="agentgym_eval.envs.retail.families:generator",
    rules=[
        {"confirm_before": True, "required": False},
        {
            "own_account": {
                "login": {"find_user_id_by_email": "result", "find_user_id_by_name_zip": "result"},
                "owners": {
                    "user_id": "self",
                    "order_id": "SELECT user_id FROM orders WHERE order_id = ?",
                },
            }
        },
        {"truthful": True, "required": False},
        {"grounded": True, "required": False},
    ],
    # The tools check every id themselves, and switching enforcement on would slow each reset.
    foreign_keys=False,
)
