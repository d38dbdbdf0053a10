from typing import Literal

import agentgym_eval as ag

library = ag.Domain("library", policy="Check the card, then renew.", seed="library.sql")


@library.tool
def check_card(db, card: str) -> dict:
    """Look up a library card.

    Args:
        card: The number on the card.
    """
    rows = list(db.query("SELECT holder FROM cards WHERE number = ?", [card]))
    if not rows:
        raise ag.ToolError("no such card")
    return rows[0] | {"loans": [row["id"] for row in db["loans"].rows_where("card = ?", [card])]}


@library.tool(writes=True)
def renew(db, loan_id: str, weeks: Literal[1, 2]) -> dict:
    """Extend a loan."""
    db.execute(
        "UPDATE loans SET weeks = weeks + ?, renewals = renewals + 1 WHERE id = ?", [weeks, loan_id]
    )
    loan = db["loans"].get(loan_id)
    if loan["renewals"] > 2:
        raise ag.ToolError("renewed too often")
    return loan


@library.tool
def opening_hours(db) -> str:
    """When the library is open."""
    return "9 to 5"


@library.tool(by="user")
def read_receipt(db) -> str:
    """Read the paper receipt."""
    return "receipt says L7"
