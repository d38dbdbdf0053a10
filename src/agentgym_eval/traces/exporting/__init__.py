"""Trials as OpenTelemetry spans, for a tracer or for a file."""

from .otlp import export
from .tracer import Exporter

__all__ = ["Exporter", "export"]
