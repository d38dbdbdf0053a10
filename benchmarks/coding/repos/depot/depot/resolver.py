from .constraints import allows
from .version import Version


class Conflict(Exception):
    """No choice of versions meets every requirement."""


def candidates(index, name, constraint):
    """The versions that fit, newest first."""
    fitting = [version for version in index.get(name, {}) if allows(constraint, version)]
    return sorted(fitting, key=Version, reverse=True)


def resolve(index, requirements):
    """A version for everything that is needed. Newer is better, and what is required earlier has the first pick."""
    chosen, pending = {}, list(requirements.items())
    while pending:
        name, constraint = pending.pop(0)
        if name in chosen:
            if not allows(constraint, chosen[name]):
                raise Conflict(f"{name} {chosen[name]} does not meet {constraint}")
            continue
        versions = candidates(index, name, constraint)
        if not versions:
            raise Conflict(f"no version of {name} meets {constraint}")
        chosen[name] = versions[0]
        pending += index[name][versions[0]].items()
    return chosen
