"""A lock file has a line "name==version" for each plugin."""

from .version import Version


def dumps(chosen):
    return "".join(f"{name}=={version}\n" for name, version in sorted(chosen.items()))


def loads(text):
    return dict(line.split("==") for line in text.split("\n") if line)


def changes(old, new):
    """What an update does, as lines for people to read."""
    lines = []
    for name in sorted(old.keys() | new.keys()):
        if name not in old:
            lines.append(f"add {name} {new[name]}")
        elif name not in new:
            lines.append(f"remove {name} {old[name]}")
        elif old[name] != new[name]:
            verb = "upgrade" if Version(new[name]) > Version(old[name]) else "downgrade"
            lines.append(f"{verb} {name} {old[name]} -> {new[name]}")
    return lines
