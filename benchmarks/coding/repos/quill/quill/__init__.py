from .engine import Engine, render
from .errors import TemplateError

__all__ = ["Engine", "TemplateError", "render"]
