class CycleError(Exception):
    """Plugins require each other."""


def install_order(index, chosen):
    """Each name after everything that it requires, and otherwise alphabetically."""
    order, seen = [], set()

    def visit(name):
        if name in seen:
            raise CycleError(f"{name} requires itself")
        seen.add(name)
        for needed in sorted(index[name][chosen[name]]):
            visit(needed)
        order.append(name)

    for name in sorted(chosen):
        if name not in seen:
            visit(name)
    return order
