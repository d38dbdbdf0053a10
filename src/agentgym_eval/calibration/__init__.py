"""Measure how well a judge agrees with people's labels."""

from .drift import calibrate
from .labels import JudgedCase, freeze, import_labels, to_label

__all__ = ["JudgedCase", "calibrate", "freeze", "import_labels", "to_label"]
