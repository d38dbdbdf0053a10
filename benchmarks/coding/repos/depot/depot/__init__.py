from .constraints import allows
from .graph import CycleError, install_order
from .resolver import Conflict, resolve
from .version import Version

__all__ = ["Conflict", "CycleError", "Version", "allows", "install_order", "resolve"]
