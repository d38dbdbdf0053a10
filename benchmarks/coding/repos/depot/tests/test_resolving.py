import pytest
from checks import same

from depot import Conflict, CycleError, install_order, lockfile, resolve

INDEX = {"app": {"1.0.0": {"log": "^1.2.0"}}, "log": {"1.2.0": {}, "1.4.1": {}, "2.0.0": {}}}


def test_newest_that_fits():
    same(resolve(INDEX, {"app": "*"}), {"app": "1.0.0", "log": "1.4.1"})


def test_conflict():
    for requirements in [{"log": "2.0.0", "app": "*"}, {"nope": "*"}]:
        with pytest.raises(Conflict):
            resolve(INDEX, requirements)


def test_order():
    same(install_order(INDEX, {"app": "1.0.0", "log": "1.4.1"}), ["log", "app"])


def test_cycle():
    with pytest.raises(CycleError):
        install_order({"a": {"1.0.0": {"b": "*"}}, "b": {"1.0.0": {"a": "*"}}}, {"a": "1.0.0", "b": "1.0.0"})


def test_lockfile_round_trip():
    chosen = {"log": "1.4.1", "app": "1.0.0"}
    same(lockfile.loads(lockfile.dumps(chosen)), chosen)


def test_changes():
    lines = lockfile.changes({"a": "1.9.0", "b": "1.0.0"}, {"a": "1.10.0", "c": "1.0.0"})
    same(lines, ["upgrade a 1.9.0 -> 1.10.0", "remove b 1.0.0", "add c 1.0.0"])
