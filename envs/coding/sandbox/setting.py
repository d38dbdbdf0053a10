"""What a sandbox is made from."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from .repository import Repository

Runner = Literal["pytest", "project-pytest", "django", "sympy"]


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    command_seconds: PositiveFloat = Field(default=120, le=86_400)
    test_seconds: PositiveFloat = Field(default=600, le=86_400)
    memory_mb: int = Field(default=2048, ge=128, le=1 << 24)
    processes: int = Field(default=256, ge=8, le=1 << 20)
    disk_mb: int = Field(default=512, ge=1, le=1 << 24)
    output_bytes: int = Field(default=30_000, ge=100, le=1 << 24)


@dataclass(frozen=True)
class Setting:
    repository: Repository
    limits: Limits = Limits()  # noqa: RUF009  (it is frozen)
    image: str | None = None
    python: str | None = None
    """A Python with pytest and the dependencies. It is in the image, or else on the host."""
    runner: Runner = "pytest"
