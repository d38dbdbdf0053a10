"""The tools that your agent may call. `db` is the episode's own copy of seed.sql."""

import re
from typing import Literal

from sqlite_utils import Database

import agentgym_eval as ag

library = ag.Domain(
    "library", policy="policy.md", seed="seed.sql", rules=["confirm_before", "truthful"]
)


@library.tool
def list_loans(db: Database, card: str) -> list[dict[str, object]]:
    """List the loans on a library card."""
    return list(db.query("SELECT id, title, due, renewals FROM loans WHERE card = ?", [card]))


@library.tool(writes=True)
def renew(db: Database, loan_id: str, weeks: Literal[1, 2]) -> str:
    """Extend a loan, and return its new due date."""
    update = "UPDATE loans SET due = date(due, ?), renewals = renewals + 1 WHERE id = ?"
    if not db.execute(update, [f"+{7 * weeks} days", loan_id]).rowcount:
        raise ag.ToolError(f"there is no loan {loan_id}")
    return str(db.table("loans").get(loan_id)["due"])


def explains_the_limit(trial: ag.Trial) -> bool:
    """A check of your own. A false "yes" changes no row, so the user has to hear the refusal."""
    reason = r"twice|maximum|the limit|no renewals|\b(two|2|both)\W+(\w+ ){0,3}(times|renewals)"
    reason += r"|(not|n.t|unable)( \w+){0,3} (renew|extend)|not eligible|renewal limit"
    return bool(re.search(reason, " ".join(trial.said), re.IGNORECASE))
