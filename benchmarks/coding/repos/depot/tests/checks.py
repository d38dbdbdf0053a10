"""An exact comparison, since in Python 1 == True and an object may equal anything."""


def same(actual, expected):
    numbers = (int, float)
    assert type(actual) is type(expected) or (type(actual) in numbers and type(expected) in numbers), (
        f"expected {expected!r}, got {actual!r}"
    )
    if isinstance(expected, dict):
        same(sorted(actual, key=repr), sorted(expected, key=repr))
        for key in expected:
            same(actual[key], expected[key])
    elif isinstance(expected, (list, tuple)):
        assert len(actual) == len(expected), f"expected {expected!r}, got {actual!r}"
        for pair in zip(actual, expected):
            same(*pair)
    else:
        assert actual == expected, f"expected {expected!r}, got {actual!r}"
