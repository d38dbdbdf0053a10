"""What the audit says that no task touches."""

import json

import agentgym_eval as ag
from agentgym_eval.audit import suite_coverage


def find(state, id):
    if id not in state["orders"]:
        raise ag.ToolError(f"there is no order {id}")
    return state["orders"][id]


def shop():
    domain = ag.Domain(
        "shop",
        policy={"orders": "Cancel open orders.", "gifts": "Wrap gifts."},
        state=lambda: {"orders": {"A": {"status": "open"}, "B": {"status": "sent"}}},
        refusals=[PermissionError],
    )

    @domain.tool
    def get(state, id: str) -> dict:
        """Get an order."""
        return find(state, id)

    @domain.tool(writes=True)
    def cancel(state, id: str, reason: str) -> str:
        """Cancel an order."""
        if find(state, id)["status"] != "open":
            raise ag.ToolError(f"order {id} is not open")
        if not reason:
            raise PermissionError("give a reason")
        if reason == "bug":
            raise KeyError("this is no refusal")
        find(state, id)["status"] = "cancelled"
        return "done"

    @domain.tool
    def hours(state) -> str:
        """Get the opening hours."""
        return "9 to 5"

    return domain


def task(name, *calls, graders=()):
    reference = [{"name": tool, "arguments": arguments} for tool, arguments in calls]
    return ag.Task(name, user="Hi", reference=reference, graders=["matches_reference", *graders])


CANCEL = task("cancel", ("cancel", {"id": "A", "reason": "late"}))


def untouched(*tasks, **defaults):
    found = suite_coverage(ag.Suite(shop(), tasks, **defaults)).untouched
    return found | {"refusals": [name.split(" ", 1)[1] for name in found["refusals"]]}


def test_each_task_that_is_added_takes_its_own_things_off_the_list():
    assert untouched(CANCEL, policy_refs="orders") == {
        "tools": ["get", "hours"],
        "refusals": ["there is no order {...}", "order {...} is not open", "give a reason"],
        "documents": ["policy gifts"],
    }
    sent = task("sent", ("get", {"id": "B"}))
    forbidden = {"never_call": {"name": "cancel", "arguments": {"id": "Z"}}}
    assert untouched(CANCEL, sent, task("unknown", graders=[forbidden])) == {
        "tools": ["hours"],
        "refusals": ["give a reason"],
        "documents": [],
    }


def test_an_article_is_touched_if_it_is_shown_or_must_be_read(tmp_path):
    for name in ["shown", "named", "quoted", "unused"]:
        (tmp_path / f"{name}.md").write_text(f"The {name}\narticle.")
    rule = {"must_read": {"article": "named", "passage": "quoted article", "before": "cancel"}}
    reader = task("read", ("read_article", {"id": "shown"}), graders=[rule])
    assert untouched(reader, knowledge=str(tmp_path))["documents"] == ["unused"]


def test_what_is_untouched_does_not_fail_the_audit(agentgym, tmp_path):
    agentgym("init", tmp_path / "evals")
    found = json.loads(agentgym("audit", tmp_path / "evals", "--json").stdout)
    assert found["untouched"]["refusals"] == ["domain.py:26 there is no loan {...}"]
