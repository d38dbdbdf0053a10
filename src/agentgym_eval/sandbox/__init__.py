"""The parts from which a sandbox is made, for any program that must not touch the machine."""

from .bubblewrap import bubblewrap, hidden, read_only, system_mounts, why_no_bubblewrap
from .credentials import holds_credentials
from .scratch import Folder, scratch_home
from .starting import start_process

__all__ = [
    "Folder",
    "bubblewrap",
    "hidden",
    "holds_credentials",
    "read_only",
    "scratch_home",
    "start_process",
    "system_mounts",
    "why_no_bubblewrap",
]
