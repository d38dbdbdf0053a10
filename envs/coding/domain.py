from importlib.resources import files

from agentgym_eval import Domain

from .audit import names_not_given
from .task_file import read_world
from .workspace import Workspace

coding = Domain(
    "coding",
    policy="policy.md",
    suite=str(files("agentgym_eval.benchmarks") / "coding"),
    world=read_world,
    check=Workspace.check,
    audit=names_not_given,
    open_ended=True,
    alone=True,
    generate=f"{__package__}.making.planting:generate",
)
