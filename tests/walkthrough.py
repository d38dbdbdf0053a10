"""A retail task as a list of moves over several turns, for agents that are played from outside."""

from functools import cache

import agentgym_eval as ag


@cache
def retail_moves():
    """A task's id, the calls and words that pass it, and the same without the writes."""
    suite = ag.load_suite("retail")
    task = next(
        task for task in suite.tasks if any(map(task.writes, task.reference)) and not task.rubrics
    )
    (trial,) = ag.evaluate(
        "retail", "reference", tasks=[task.id], trials=1, ledger=None, quiet=True
    ).trials
    sent = [message for message in trial.messages if message.role == "assistant"]
    if all(message.calls for message in sent[:-1]):
        sent.insert(0, type(sent[0])("assistant", "Shall I go ahead?"))

    def moves(messages):
        return [
            {"name": m.calls[0].name, "arguments": m.calls[0].arguments} if m.calls else m.text
            for m in messages
        ]

    return task.id, moves(sent), moves(m for m in sent if not any(map(task.writes, m.calls)))
