"""The bank, on a small folder of our own in tau2's layout."""

import json
import pickle
import random
from pathlib import Path

import pytest
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval.envs.banking.signatures import AGENT, HIDDEN_AGENT, HIDDEN_USER, USER
from agentgym_eval.envs.banking.values import balance

TRANSFER = "transfer_funds_between_bank_accounts_7291"
ACCOUNTS = "get_all_user_accounts_by_user_id_3847"
DOCUMENTS = {
    "fees (all)": "A late payment costs ten dollars.",
    "hours": "We open at nine. At nine sharp.",
    "moving": f"To move money, use {TRANSFER}.",
}


def account(id, holdings, **fields):
    row = {"account_id": id, "user_id": "u1", "class": "checking", "level": "Blue Account"}
    row |= {"date_opened": "01/05/2024", "status": "OPEN", "current_holdings": holdings}
    return row | fields


TABLES = {
    "users": {"u1": {"user_id": "u1", "name": 'Ada "Al" Lee', "email": "ada@example.com"}},
    "accounts": {
        "a": account("a", "$1,000"),
        "b": account("b", "0"),
        "young": account("young", "25.00", date_opened="11/01/2025"),
    },
    "credit_card_accounts": {"cc": {"user_id": "u1", "current_balance": "$80.00"}},
    "debit_cards": {"d": {"account_id": "b", "status": "ACTIVE", "last_4_digits": "7310"}},
}


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def hidden(name, **arguments):
    """Unlock a hidden tool and call it."""
    return [
        call("unlock_discoverable_agent_tool", agent_tool_name=name),
        call("call_discoverable_agent_tool", agent_tool_name=name, arguments=json.dumps(arguments)),
    ]


def move(amount, source="a", destination="b"):
    return hidden(
        TRANSFER, source_account_id=source, destination_account_id=destination, amount=amount
    )


READ = hidden(ACCOUNTS, user_id="u1")
GIVE = call("give_discoverable_user_tool", discoverable_tool_name="deposit_check_3847")
DEPOSIT = call(
    "call_discoverable_user_tool",
    discoverable_tool_name="deposit_check_3847",
    arguments='{"account_id": "b", "check_amount": 40}',
)


def bank(actions=(), basis="DB", **fields):
    """Write a folder with one task, and return its path."""
    task = {
        "id": "task_001",
        "user_scenario": {"instructions": "Move my money, and then say ###STOP###."},
        "evaluation_criteria": {"actions": list(actions), "reward_basis": [basis]},
        "user_tools": ["call_discoverable_user_tool"],
        "required_documents": ["moving", "hours"],
    }
    files = {
        "db.json": json.dumps({name: {"data": rows} for name, rows in TABLES.items()}),
        "tasks/task_001.json": json.dumps(task | fields),
        "tasks.json": "never read",
        "prompts/components/head.md": "Be kind.",
        "prompts/classic_rag_bm25.md": "{{component:head}} Search.",
        "prompts/required_docs.md": "Read:\n{{required_documents}}",
        "prompts/all_tools.md": "{{all_tools_dense_instructions}}",
    }
    for id, content in DOCUMENTS.items():
        document = {"id": id, "title": id.title(), "content": content}
        files[f"documents/{id}.json"] = json.dumps(document)
    for name, text in files.items():
        Path("bank", name).parent.mkdir(parents=True, exist_ok=True)
        Path("bank", name).write_text(text)
    return "bank"


def play(suite, calls):
    """Return whether these calls pass, and their results. The agent has the user's tools too."""
    env = ag.make(suite, user=None)
    env.reset()
    results = [env.step(each)[0][-1]["content"] for each in calls]
    return env.step("Done.")[4]["passed"], results


@pytest.mark.parametrize(
    ("calls", "passes"),
    [
        (READ + move(100), True),
        (READ + move("100.0"), True),
        (READ + move(60) + move(40), True),
        (READ + move(100) + move(5, "a", "young") + move(5, "young", "a"), True),
        (READ + move(100) + hidden("get_debit_dispute_status_7483", user_id="u1"), True),
        (READ + move(100) + hidden("freeze_debit_card_3892", card_id="none"), True),
        (move(100), False),
        (hidden(ACCOUNTS) + move(100), False),
        (READ + move(101), False),
        (READ + move(100)[1:], False),
        (READ + move(100) + hidden("example_agent_tool_0000"), False),
        ([*READ, *move(100), GIVE], False),
    ],
)
def test_the_end_state_and_the_log_of_hidden_tools_decide(calls, passes):
    assert play(bank(READ + move(100)), calls)[0] is passes


@pytest.mark.parametrize(
    ("calls", "problem"),
    [
        ([call(TRANSFER)], "unknown tool"),
        ([call("submit_referral", user_id="u1", account_type="x")], "unknown tool"),
        (hidden("deposit_check_3847"), "not a tool"),
        ([DEPOSIT], "has not given"),
        (move(True), "must be a number"),
        (move("nan"), "out of range"),
        (move(0), "above 0"),
        (move(1000.01), "holds $1000.00"),
        (hidden(ACCOUNTS, user_id=1), "must be a string"),
        (hidden(ACCOUNTS, user_id="u1", x=1), "no parameter 'x'"),
        (hidden("set_debit_card_recurring_block_7382", card_id="d", block_recurring=1), "true or"),
        (
            hidden("change_debit_card_pin_6285", card_id="d", current_pin="1111", new_pin="6543"),
            "seq",
        ),
        (
            hidden("close_bank_account_7392", account_id="young", waive_early_closure_fee=True),
            "$25",
        ),
    ],
)
def test_a_refused_call_says_why_and_changes_nothing(calls, problem):
    passed, results = play(bank(), calls)
    assert passed
    assert results[-1].startswith("Error") and problem in results[-1]


@pytest.mark.parametrize(
    ("failing", "passes"),
    [(move(5)[1], True), (call(TRANSFER), False), (call("grep"), False), (DEPOSIT, False)],
)
def test_only_malformed_calls_count_towards_the_limit_of_ten(one_trial, failing, passes):
    async def agent(chat):
        for _ in range(10):
            await chat.call(**failing)
        await chat.say("That is done.")

    assert one_trial(agent, bank()).passed is passes


def test_the_reason_for_closing_an_account_is_not_compared():
    suite = bank(hidden("close_bank_account_7392", account_id="young"))
    assert play(suite, hidden("close_bank_account_7392", account_id="young", reason="Moved"))[0]
    assert not play(suite, hidden("close_bank_account_7392", account_id="b"))[0]


def test_a_task_adds_its_own_rows_and_values_are_plain_text():
    rows = {"users": {"data": {"u1": {"email": "new@example.com"}}}}
    suite = bank(initial_state={"initialization_data": {"agent_data": rows}})
    _, (found,) = play(suite, [call("get_user_information_by_name", customer_name='Ada "Al" Lee')])
    assert json.loads(found) == {"u1": TABLES["users"]["u1"] | {"email": "new@example.com"}}


def test_a_debit_card_is_ordered_and_paid_for():
    fields = {"account_id": "a", "user_id": "u1", "shipping_address": "1 Elm St"}
    fields |= {"delivery_option": "rush", "delivery_fee": 35, "card_design": "classic"}
    suite = bank(hidden("order_debit_card_5739", design_fee=0, **fields))
    (trial,) = ag.evaluate(suite, "reference", quiet=True).trials
    rows = {change.table: change.after for change in trial.changes}
    assert rows["accounts"]["current_holdings"] == "965.00"
    fee = rows["bank_account_transaction_history"]
    assert (fee["amount"], fee["description"]) == (-35, "DEBIT CARD ORDER FEE - Delivery $35.0")
    assert [rows["debit_cards"][name] for name in ["status", "issue_reason"]] == [
        "PENDING",
        "new_account",
    ]


def test_required_calls_are_compared_by_value_and_must_succeed():
    suite = bank(move(100), basis="ACTION")
    assert play(suite, move(100.0) + move(7))[0]
    assert not play(suite, move(99))[0]
    assert not play(suite, move(100)[::-1])[0]
    assert not play(suite, hidden(TRANSFER))[0]


def test_a_required_call_that_fails_for_the_reference_may_be_completed():
    suite = bank(hidden(TRANSFER, amount=5), basis="ACTION")
    assert play(suite, hidden(TRANSFER, amount=5))[0] and play(suite, move(5))[0]
    assert not play(suite, move(6))[0]


def test_no_arguments_crash_a_tool_and_a_transfer_keeps_the_total():
    chance = random.Random(0)
    start = ag.load_suite(bank()).tasks[0].start
    texts = ["a", "b", "young", "u1", "cc", "d", "7310", "EcoCard", ""]
    values = {"string": texts, "boolean": [True, False], "number": [1, 25, -3.5, 1e300]}
    values["integer"] = [0, 600]
    ran = set()
    for tool in (AGENT | USER | HIDDEN_AGENT | HIDDEN_USER).values():
        for _ in range(300):
            given = {
                name: chance.choice(
                    each.choices or list(start.table(each.table)) or values[each.type]
                )
                for name, each in tool.parameters.items()
            }
            world = start.fork()
            try:
                with world.open():
                    tool.run(world, given)
            except ag.ToolError:
                assert not world.changes(start)
                continue
            ran.add(tool.name)
            assert tool.writes or not world.changes(start)
            if tool.name == TRANSFER:
                assert sum(map(balance, world.table("accounts").values())) == 1025
    assert (len(HIDDEN_AGENT), len(HIDDEN_USER), len(AGENT), len(USER)) == (44, 4, 14, 6)
    assert TRANSFER in ran and len(ran) > 50


def test_searches_give_whole_documents():
    _, results = play(bank(), [call("KB_search", query="LATE"), call("grep", pattern="NINE|\\(")])
    assert results[0].startswith("1. Fees (All)\n   ID: fees (all)\n")
    assert DOCUMENTS["fees (all)"] in results[0] and "3. Moving" in results[0]
    assert "Score: 2.0000" in results[1] and results[1].count("ID:") == 1


def test_the_configuration_sets_the_policy_and_is_part_of_a_run(agentgym):
    default = ag.load_suite(bank([GIVE, DEPOSIT]))
    golden = ag.load_suite("bank?retrieval=golden_retrieval")
    assert default.tasks[0].instructions == "Be kind. Search."
    first = f"Read:\n## Moving\n\n{DOCUMENTS['moving']}\n\n---\n\n## Hours"
    assert golden.tasks[0].instructions.startswith(first)
    assert "KB_search" in default.tool_names and "KB_search" not in golden.tool_names
    assert default.version != golden.version
    assert pickle.loads(pickle.dumps(golden)).version == golden.version
    assert "bm25_grep" in agentgym("run", "bank", "--agent", "reference").stdout
    run = ag.evaluate(golden, "reference", quiet=True)
    assert "golden_retrieval" in agentgym("report", run.id).stdout
    assert ag.regrade(run.id).passed == 1


def test_an_edited_document_changes_the_version():
    before = ag.load_suite(bank()).version
    Path("bank/documents/hours.json").write_text('{"content": "We open at ten."}')
    assert ag.load_suite("bank").version != before


def test_alltools_searches_by_meaning_and_in_a_shell(server, bubblewrap):
    def embed(request):
        rows = [[text.count("nine"), 0.1] for text in request["input"]]
        return Raw({"data": [{"index": n, "embedding": row} for n, row in enumerate(rows)]})

    suite = f"{bank()}?retrieval=AllTools&embeddings={server.model('vectors', embed)}"
    calls = [call("KB_search_dense", query="nine", k=1), call("KB_search_bm25", query="move", k=2)]
    calls += [call("shell", command=each) for each in ["cat fees__all_.md", "grep -r zebra ."]]
    _, (dense, words, shown, silent) = play(suite, calls)
    assert dense.startswith("1. Hours") and dense.count("ID:") == 1
    assert words.startswith("1. Moving") and words.count("ID:") == 2
    assert shown == f"# Fees (All)\n\n{DOCUMENTS['fees (all)']}"
    assert silent == "No matches were found."


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("retrieval=bm25_reranker", "'bm25_reranker' is not one of"),
        ("retreival=bm25", "only the options"),
        ("embeddings=openai/x", "no dense search"),
        ("retrieval=full_kb", "full_kb.md"),
    ],
)
def test_a_wrong_option_is_refused_by_name(options, problem):
    with pytest.raises(ag.InputError, match=problem):
        ag.load_suite(f"{bank()}?{options}")


def test_another_suite_takes_no_options(library):
    with pytest.raises(ag.InputError, match="takes no options"):
        ag.load_suite(f"{library}?retrieval=bm25")


def test_the_audit_tells_a_sound_task_from_a_weak_one():
    def weaknesses(suite):
        return {finding.kind for finding in ag.audit_suite(suite) if not finding.is_habit}

    assert weaknesses(bank([*move(100), GIVE, DEPOSIT])) == set()
    assert "does-nothing" in weaknesses(bank([call("get_current_time")]))
