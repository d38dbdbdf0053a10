"""A pytest plugin that makes each task of a suite a test.

pytest loads it in every run, so it lives outside `agentgym_eval` and imports the SDK only when
--agentgym is given.
"""

import pytest

PASSED_ON = ["user", "judge", "trials", "split", "tier", "tag", "concurrency", "ledger"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agentgym")
    group.addoption(
        "--agentgym",
        action="append",
        metavar="SUITE",
        help="Run each task of this suite as a test.",
    )
    for name in ["agent", *PASSED_ON]:
        kind = int if name in ("trials", "concurrency") else str
        group.addoption(
            f"--agentgym-{name}",
            type=kind,
            metavar=name.upper(),
            help=f"This works like --{name} of `agentgym run`.",
        )
    group.addoption(
        "--agentgym-no-judge", action="store_true", help="Leave out the checks that need a judge."
    )


@pytest.hookimpl(tryfirst=True)  # before -k picks from them
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> None:
    for suite in config.getoption("agentgym") or []:
        from .items import SuiteTests

        items.extend(session.genitems(SuiteTests.of(session, suite)))
