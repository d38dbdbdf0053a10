import pytest
from checks import same

from depot import Version, allows


def test_order():
    same(sorted(["1.10.0", "1.2.0", "1.10.0-rc.1"], key=Version), ["1.2.0", "1.10.0-rc.1", "1.10.0"])


def test_text():
    same(str(Version(" 1.2.3-beta ")), "1.2.3-beta")
    with pytest.raises(ValueError):
        Version("1.2")


def test_ranges():
    versions = ["1.1.9", "1.2.0", "1.3.0", "2.0.0"]
    same([allows(">=1.2.0, <2.0.0, !=1.3.0", version) for version in versions], [False, True, False, False])


def test_caret():
    same([allows("^1.2.0", version) for version in ["1.1.0", "1.9.0", "2.0.0"]], [False, True, False])
