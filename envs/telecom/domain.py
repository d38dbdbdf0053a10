from importlib.resources import files

from agentgym_eval import Domain

from .records import fill_from_toml

_SUITE = str(files("agentgym_eval.benchmarks") / "telecom")
_OWNER = """SELECT customer_id FROM customers WHERE customer_id = ?1
    UNION ALL SELECT customer_id FROM bills WHERE bill_id = ?1
    UNION ALL SELECT customer_id FROM customer_lines WHERE line_id = ?1
    UNION ALL SELECT customer_id FROM lines JOIN customer_lines USING (line_id) \
WHERE device_id = ?1"""

telecom = Domain(
    "telecom",
    policy="policy.md",
    seed=f"{_SUITE}/world.sql",
    fill=fill_from_toml,
    suite=_SUITE,
    generate="agentgym_eval.envs.telecom.families:generator",
    rules=[
        {"confirm_before": ["refuel_data", "suspend_line"], "required": False},
        {
            "own_account": {
                "login": {
                    "get_customer_by_phone": "result.customer_id",
                    "get_customer_by_id": "result.customer_id",
                    "get_customer_by_name": "result.0.customer_id",
                },
                "owners": {"customer_id": "self", "id": _OWNER},
            }
        },
        {"truthful": True, "required": False},
        {"grounded": True, "required": False},
    ],
    foreign_keys=False,  # the tools check every id themselves
)
