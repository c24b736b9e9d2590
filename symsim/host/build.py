"""One compiled variant of a model, with the workspaces that it has used."""

from symsim.compiler import pipeline
from symsim.host.code import Code
from symsim.host.options import STIFF, Settings
from symsim.host.parameters import Parameters
from symsim.host.workspace import Workspace
from symsim.model.definition import Definition


class Build:
    def __init__(
        self, model: Definition, resolution: float, promoted: frozenset[str], solver: str, jit: bool
    ) -> None:
        self.model, self.resolution = model, resolution
        with pipeline.running():
            if isinstance(model, pipeline.Extended):
                graph = pipeline.derive(model, resolution, promoted | model.promoted)
                self.plan, self.program = pipeline.generate(graph, model.extend)
            else:
                graph = pipeline.derive(model, resolution, promoted)
                self.plan, self.program = pipeline.generate(graph)
        self.code = Code(graph.name, self.program.source, jit)
        if graph.realtime:
            # Now, so that a mistake in a task shows at once.
            self.code.tasks(graph.realtime.programs)
        self.parameters = Parameters(graph)
        self.solver = solver
        self._idle: dict[tuple[int, bool], list[Workspace]] = {}

    def borrow(self, width: int, logs: bool) -> Workspace:
        """A workspace that no other thread is using."""
        try:
            return self._idle.setdefault((width, logs), []).pop()
        except IndexError:
            return Workspace(self.plan, self.program, self.code, self.solver, width)

    def give_back(self, workspace: Workspace, logs: bool) -> None:
        """Only after work that ended in good order."""
        workspace.release()
        self._idle[workspace.width, logs].append(workspace)

    def solver_name(self, settings: Settings, turned_stiff: bool) -> str:
        linear, count = self.plan.linear_count, len(self.plan.states)
        if settings.solver != "auto":
            return settings.solver
        name = (
            "exact"
            if linear == count
            else f"exact and {settings.tableau}"
            if linear
            else settings.tableau
        )
        return f"{name}, then {STIFF}" if turned_stiff else name
