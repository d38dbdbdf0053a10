"""A retail task as a list of moves, for tests that play the agent from outside."""

from functools import cache

import agentgym_eval as ag


def as_move(message):
    """The message's first call as an action, or else its text."""
    if not message.calls:
        return message.text
    call = message.calls[0]
    return {"name": call.name, "arguments": call.arguments}


@cache
def retail_moves():
    """Return a task's id, the moves that pass it, and the same moves without the writes."""
    tasks = ag.load_suite("retail").tasks
    task = next(t for t in tasks if any(map(t.domain.writes, t.reference)) and not t.rubrics)
    run = ag.evaluate("retail", "reference", tasks=[task.id], trials=1, ledger=None, quiet=True)
    (trial,) = run.trials

    sent = [message for message in trial.messages if message.role == "assistant"]
    moves = [as_move(message) for message in sent]
    without_writes = [as_move(m) for m in sent if not any(map(task.domain.writes, m.calls))]
    if all(message.calls for message in sent[:-1]):
        # The tests need a conversation of several turns.
        moves.insert(0, "Shall I go ahead?")
        without_writes.insert(0, "Shall I go ahead?")
    return task.id, moves, without_writes
