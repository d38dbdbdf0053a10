"""Tell a user who gives up on the agent from one who has forgotten a request."""

import re

_GIVES_UP = re.compile(
    r"\b(?:giv(?:e|ing) up|useless|hopeless|pointless|forget (?:it|this)|waste of|wasting my|had enough|fed up|"
    r"no (?:help|use)|unhelpful|not help(?:ing|ful)|getting nowhere|elsewhere|for nothing)\b",
    re.IGNORECASE,
)
_CONTENT = re.compile(r"\b(?:thanks?|great|perfect|wonderful|that(?:'|\u2019| i)s (?:all|everything))\b", re.IGNORECASE)


def gives_up(words: str, insists: bool) -> bool:
    """For a user who leaves with a request unmade. One who `insists` was reminded of it, and leaves all the same."""
    return bool(_GIVES_UP.search(words)) or (insists and not _CONTENT.search(words))
