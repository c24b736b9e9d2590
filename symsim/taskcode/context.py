"""``ctx``: all that a component can call. `methods` explains the templates."""

# mypy: disable-error-code="empty-body"

from typing import Any

from symsim.model.handles import Handle
from symsim.taskcode.methods import NOW, stands_for
from symsim.taskcode.streams import Random

Tag = str | float | None


class Context:
    """The argument ``ctx`` of a `Component`'s methods: its way to time and to events.

    A tag is a string or a number that tells events apart. A `component` is a handle or a name,
    and by default the caller. The calls work only in a component of a model that runs.
    """

    @property
    @stands_for(NOW)
    def now(self) -> float:
        """The time, in seconds."""

    @property
    @stands_for("")
    def random(self) -> Random:
        """The component's own stream of random numbers, as in ``ctx.random.normal()``."""

    @stands_for(
        "api.ask_events(rt, _SCHEDULE, Component.code, 1.0 * Tag, 1.0 * At, 1.0 * After)",
        tag="codes.UNTAGGED",
    )
    def schedule(
        self,
        at: float | None = None,
        tag: Tag = None,
        after: float = 0.0,
        component: Handle | str | None = None,
    ) -> None:
        """Add an event, which calls ``on_event``: at a time, after a delay, or else now."""

    @stands_for("api.ask_events(rt, _CANCEL, Component.code, 1.0 * Tag, 0.0, 0.0)")
    def cancel(self, tag: Tag = None, component: Handle | str | None = None) -> None:
        """Remove the events with this tag, or all."""

    @stands_for("bool(api.is_due(rt, _DUE, 1.0 * Tag))")
    def due(self, tag: Tag = None) -> bool:
        """Whether an event with this tag, or any event, is a reason for this call."""

    @stands_for("bool(Port != 0.0)")
    def changed(self, port: Any) -> bool:
        """Whether an input, given as ``self.port``, has changed since the last call."""

    @stands_for("api.halt(rt)")
    def stop(self) -> None:
        """End the run with this instant."""
