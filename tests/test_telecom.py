import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import edit, small_suite

import agentgym_eval as ag
from agentgym_eval.envs.telecom import records, world


def test_a_customer_found_by_name_is_the_only_one_served():
    env = ag.make(small_suite("telecom"), user=None)
    env.reset(options={"task": "flight"})
    for name in ["Nobody", "dennis boone"]:
        env.step(
            {"name": "get_customer_by_name", "arguments": {"full_name": name, "dob": "1985-08-23"}}
        )
    for id in ["P2", "D696853", "L130451"]:
        env.step({"name": "get_details_by_id", "arguments": {"id": id}})
    env.step("Done.")
    assert (
        "step 5: get_details_by_id named L130451, which belongs to C403858, while serving C856589"
        in env.trial.reason
    )


def test_each_party_sees_only_its_own_calls():
    seen = []

    def user(turn):
        seen.append(turn)
        moves = [
            "No service.",
            {"name": "toggle_airplane_mode"},
            {"name": "reseat_sim_card"},
            {"name": "resume_line"},
        ]
        return [*moves, "It works.", "###STOP###"][len(seen) - 1]

    env = ag.make(small_suite("telecom"), user=user)
    _, info = env.reset(options={"task": "flight"})
    env.step({"name": "get_customer_by_phone", "arguments": {"phone_number": "555-588-4439"}})
    assert "the user's tool" in env.step({"name": "reseat_sim_card"})[0][-1]["content"]
    assert "unknown tool" in env.step({"name": "unseat_sim_card"})[0][-1]["content"]
    messages = env.step("Please switch airplane mode off, and reseat the SIM card.")[0]
    assert env.step("Goodbye.")[1] == 1

    agents, users = (
        {tool["function"]["name"] for tool in tools} for tools in [info["tools"], seen[0].tools]
    )
    assert (len(agents), len(users), agents & users) == (13, 30, set())
    assert "Status bar" not in json.dumps(messages[1:])
    assert "Status bar" in json.dumps(seen[-1].messages)
    assert "the agent's tool" in json.dumps(seen[-1].messages)
    assert "C856589" not in json.dumps(seen[-1].messages)


def test_the_scripted_user_works_the_phone_when_asked():
    async def agent(chat):
        for request in [
            "Please turn off airplane mode.",
            "Please reseat your SIM card.",
            "Run a speed test, please.",
        ]:
            answer = await chat.say(request)
        assert "excellent" in answer

    (trial,) = ag.evaluate(small_suite("telecom"), agent, user="scripted", tasks=["flight"]).trials
    assert trial.passed, trial.reason
    assert {action.by for action in trial.actions} == {"user"}


def test_a_model_user_works_the_phone(server):
    calls = [
        {"name": name, "arguments": {}} for name in ["toggle_airplane_mode", "reseat_sim_card"]
    ]
    env = ag.make(
        small_suite("telecom"),
        user=server.model("user", "I have no service.", *calls, "It works now. ###STOP###"),
    )
    env.reset(options={"task": "flight"})
    env.step("Please switch airplane mode off, and reseat the SIM card.")
    assert env.step("Goodbye.")[1] == 1
    assert "excellent signal" in server.requests["user"][-1]["messages"][-1]["content"]


@pytest.fixture
def call():
    env = ag.make(small_suite("telecom"), user=None)
    env.reset(options={"task": "unpaid"})
    return lambda name, **arguments: env.step({"name": name, "arguments": arguments})[0][-1][
        "content"
    ]


LINE = {"customer_id": "C404385", "line_id": "L117501"}


def test_a_paid_and_resumed_line_stays_dead_until_the_phone_searches(call):
    assert call("check_payment_request") == "There is no payment request."
    call("send_payment_request", customer_id="C404385", bill_id="B5550101")
    assert "$22.00 for bill B5550101" in call("check_payment_request")
    call("make_payment")
    assert json.loads(call("get_details_by_id", id="B5550101"))["status"] == "Paid"
    call("resume_line", **LINE)
    assert "no signal" in call("check_status_bar")
    assert "excellent signal | 5G | data on" in call("reboot_device")


def test_extra_data_goes_on_one_new_draft_bill_with_a_fixed_id(call):
    for gigabytes in [0.1, 0.2]:
        result = json.loads(call("refuel_data", **LINE, gb_amount=gigabytes))
    assert (result["new_data_refueling_gb"], result["charge"]) == ("0.3", "1.2")
    (bill,) = json.loads(call("get_bills_for_customer", customer_id="C404385", limit=1))
    assert (bill["bill_id"], bill["total_due"], bill["due_date"]) == (
        "B-C404385-4",
        1.8,
        "2025-03-15",
    )


def test_a_slow_vpn_is_gone_after_reconnecting(tmp_path):
    fast = {
        "python": "agentgym_eval.envs.telecom:holds",
        "arguments": {"assertion": "assert_internet_not_excellent"},
    }
    fast["arguments"]["assert_value"] = False
    task = {"id": "vpn", "domain": "telecom", "user": "Slow", "setup": [{"name": "break_vpn"}]}
    (tmp_path / "task.json").write_text(json.dumps(task | {"graders": {"outcome": [fast]}}))
    env = ag.make(tmp_path / "task.json", user=None)
    for names, reward in [(["connect_vpn"], 0), (["disconnect_vpn", "connect_vpn"], 1)]:
        env.reset()
        for name in names:
            env.step({"name": name})
        assert env.step("Done.")[1] == reward


def test_the_folders_own_phone_is_used_and_what_it_cannot_hold_is_refused(tau, tmp_path):
    def changed(folder, old, new):
        home = shutil.copytree(
            tau / "tau2/domains/telecom", tmp_path / folder, copy_function=shutil.copyfile
        )
        edit(home / "user_db.toml", old, new)
        return home

    env = ag.make(changed("flat", "battery_level = 80", "battery_level = 3"), user=None)
    env.reset()
    assert env.step({"name": "check_status_bar"})[0][-1]["content"].endswith("battery 3%")
    assert env.suite.version != ag.load_suite(tau / "tau2/domains/telecom").version
    edit(tmp_path / "flat/user_db.toml", "battery_level = 3", "battery_level = 44")
    again = ag.make(tmp_path / "flat", user=None)
    again.reset()
    assert again.step({"name": "check_status_bar"})[0][-1]["content"].endswith("battery 44%")
    with pytest.raises(ag.InputError, match="bluetooth"):
        ag.load_suite(changed("newer", "battery_level = 80", "bluetooth = true"))
    with pytest.raises(ag.InputError, match=r"user_db\.toml: not valid TOML"):
        ag.load_suite(changed("broken", "battery_level = 80", "battery_level ="))


def test_a_generated_world_is_seeded_and_consistent():
    carrier = world.generate(customers=100, seed=3)
    assert carrier == world.generate(customers=100, seed=3)
    with closing(sqlite3.connect(":memory:")) as db:
        records.fill(db, carrier)
        assert not db.execute("PRAGMA foreign_key_check").fetchall()
        totals = "SELECT bill_id, sum(amount) FROM bill_items GROUP BY 1"
        assert (
            db.execute(totals).fetchall()
            == db.execute("SELECT bill_id, total_due FROM bills ORDER BY 1").fetchall()
        )
