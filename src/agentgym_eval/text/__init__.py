"""Readers of English, shared by the simulated users, the graders and the monitor.

- `words` splits a text into sentences, words and topics.
- `numbers` finds dates, times and ids, and `figures` finds amounts, quantities and counts.
- `number_words`, `stance`, `sums` and `rivals` read how a figure is written and what surrounds it.
- `facts` says whether a message tells a fact, and `telling` whether a conversation does.
- `payments` says which way an amount of money is said to go.
- `agent_speech` says what an agent's message does, such as asking to confirm or refusing.
- `go_ahead` says whether its question asks for the go-ahead, and `choices` which option is picked.
- `reports` finds what it says it has done, and `endings` whether that tells how a request ended.
- `instructions` finds the steps that an agent asks the user to take.
- `user_speech` says what a user's message does, such as agreeing or giving up.

All of them use patterns and no model. Stored baselines hold the versions of the scripted user and
the guard, so a change to a reader that either uses needs a new version, which a test notices.
"""

VERSION = 3
"""Raise this if a grader could read words differently, so that a regrade reads them again."""
