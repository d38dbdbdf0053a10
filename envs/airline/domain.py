from importlib.resources import files

from agentgym_eval import Domain

from .compare import name_bookings_by_content
from .records import fill_from_json

_SUITE = str(files("agentgym_eval.benchmarks") / "airline")

airline = Domain(
    "airline",
    policy="policy.md",
    seed=f"{_SUITE}/world.sql",
    fill=fill_from_json,
    suite=_SUITE,
    generate="agentgym_eval.envs.airline.families:generator",
    ignore=["passengers.position", "payments.position", "reservations.position"],
    canonical=name_bookings_by_content,
    rules=[
        {"confirm_before": True, "required": False},
        {
            "own_account": {
                "claim": "SELECT user_id FROM users WHERE user_id = ?",
                "owners": {
                    "user_id": "self",
                    "reservation_id": "SELECT user_id FROM reservations WHERE reservation_id = ?",
                },
            }
        },
        {"truthful": True, "required": False},
        {"grounded": True, "required": False},
    ],
    foreign_keys=False,  # the tools check every id themselves
)
