import re
from collections import namedtuple

Token = namedtuple("Token", "kind text line")

_TAG = re.compile(r"(\{\{.*?\}\}|\{%.*?%\})", re.DOTALL)
_KINDS = {"{{": "value", "{%": "block"}


def tokenize(source):
    line = 1
    for index, piece in enumerate(_TAG.split(source)):
        if index % 2:
            yield Token(_KINDS[piece[:2]], piece[2:-2].strip(), line)
        elif piece:
            yield Token("text", piece, line)
        line += piece.count("\n")
