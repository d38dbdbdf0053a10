"""Time a reset that draws a policy, beside a retail reset that draws a task.

python perf/returns.py
"""

import sys

from generate import fresh_resets

RESETS = 500
MOST = 10


def main() -> int:
    _, retail = fresh_resets("retail", RESETS)
    _, returns = fresh_resets("returns", RESETS)
    ratio = returns / retail
    print(f"returns {returns:.2f} ms, retail {retail:.2f} ms: {ratio:.1f} times, of {MOST} allowed")
    return int(ratio > MOST)


if __name__ == "__main__":
    sys.exit(main())
