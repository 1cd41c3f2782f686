"""All that a row goes through, joined in one table of steps."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.slots import SlotBytes, Slots
from framefold.io.cells.values import key_as_text
from framefold.io.rejections import OnRejected
from framefold.pipeline.decider import Decider
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.ingest import Ingest
from framefold.pipeline.monitoring.health import Health
from framefold.pipeline.output import Output
from framefold.pipeline.withholding import KeyText
from framefold.pipeline.workers import Workers
from framefold.recipe import Recipe


class _KeyNames:
    """Gives the key in a slot as text. It does not hold the table, which would then never be freed at once."""

    names: SlotBytes | None = None

    def __call__(self, slot: int) -> str | None:
        return None if self.names is None else key_as_text(self.names.one(slot))


class Stages:
    """Give rows to `ingest`, and then take their decisions from `output`. One thread at a time may."""

    def __init__(
        self,
        pipeline: Pipeline,
        fingerprint: str,
        recipe: Recipe,
        columns: Mapping[str, str] | None = None,
        on_rejected: OnRejected | None = None,
        workers: int = 1,
        monitored: bool = False,
        newcomers: Sequence[int] = (),
    ) -> None:
        self._pipeline = pipeline
        slots, key_name = Slots(), _KeyNames()
        self.health = health = Health(slots, pipeline, key_name) if monitored else None
        key_text = KeyText(itemgetter("slot"), key_name)
        self.decider = decider = Decider(
            slots, pipeline, recipe.window, key_text=key_text, health=health, newcomers=newcomers
        )
        grows = any(track.retains for track in pipeline.tracks)
        self.ingest = ingest = Ingest(slots, recipe, pipeline.row_schema, columns, on_rejected, grows=grows)
        if health:
            health.key_columns = [ingest.names.get(name, name) for name in recipe.input.key]
            ingest.health, ingest.rejections.on_counted = health, health.note_rejected
        ingest.piece_rows = decider.engine.piece_rows
        names = ingest.sequencer.keys.names
        key_name.names = names if recipe.input.key else None
        self.output = output = Output(pipeline, fingerprint, recipe.window, ingest.builder.types, names)
        ingest.on_types += [decider.set_types, output.set_types]
        in_parallel = None
        if workers > 1:
            in_parallel = Workers(decider, self.new_piece(), output.add_steps, workers, ingest.steps.large).decide
        with ingest.each_piece(in_parallel) as piece, decider.each_block(ingest.steps, piece) as decisions:
            output.add_steps(ingest.steps, decisions)

    def new_piece(self) -> PieceBuffers:
        """Buffers for a piece as the decider takes it."""
        pipeline = self._pipeline
        cells = [*pipeline.frame_cells, *(f"keep/{name}" for name in pipeline.recipe.kept_columns)]
        return PieceBuffers(sum(pipeline.row_schema.frame_widths.values()), cells)
