"""Hold a judge against people's labels."""

from .drift import calibrate
from .labels import Case, freeze, import_labels, to_label

__all__ = ["Case", "calibrate", "freeze", "import_labels", "to_label"]
