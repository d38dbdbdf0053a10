import re
from functools import total_ordering

_PATTERN = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([0-9A-Za-z.-]+))?")


@total_ordering
class Version:
    def __init__(self, text):
        match = _PATTERN.fullmatch(text.strip())
        if not match:
            raise ValueError(f"not a version: {text!r}")
        self.release = tuple(int(number) for number in match.groups()[:3])
        self.prerelease = match[4] or ""

    def _key(self):
        return self.release, not self.prerelease, self.prerelease

    def __eq__(self, other):
        return isinstance(other, Version) and self._key() == other._key()

    def __lt__(self, other):
        return self._key() < other._key()

    def __str__(self):
        return ".".join(map(str, self.release)) + (f"-{self.prerelease}" if self.prerelease else "")
