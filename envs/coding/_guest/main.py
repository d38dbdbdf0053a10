"""Answer the host's requests until it hangs up."""

import json
import sys

from . import confine


def main() -> None:
    settings = json.loads(sys.argv.pop())
    confine.give_up_root(settings)
    if settings["role"] == "tests":
        from .testing import serve
    else:
        from .serving import serve
    serve(settings)
