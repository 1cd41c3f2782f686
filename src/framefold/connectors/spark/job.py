"""What the driver works out once, and what a task does with ordered rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import DataType, StringType, StructType, TimestampType

from framefold import DataError, Model, Rejection, Stream
from framefold.connectors.spark.text_order import with_parsed
from framefold.io.column_names import matched
from framefold.io.json_text.values import as_json

_SPACES_AROUND = r"(?U)^[\s\x1c-\x1f]++|(?<![\s\x1c-\x1f])[\s\x1c-\x1f]++\z"
_REJECTION = pa.struct([(name, pa.string()) for name in ("cause", "problem", "row")])


@dataclass(frozen=True)
class Job:
    """What every task needs to know.

    Spark knows the columns as c0, c1 and so on, as it would read meaning into a dot or a backtick.
    """

    model: Model
    options: Mapping[str, Any]
    names: list[str]
    """Of the first columns, which are those that the model reads."""
    keys: list[str]
    order: list[str]
    shown_order: list[str]
    """The columns of `order` as the data has them, for messages. In `order`, text is replaced by what it was parsed
    to."""
    ties: Literal["refused", "same cells", "allowed"]
    """Whether two rows of a key may tie in `order`: never, only if all their cells are the same, or always. A tie does
    no harm where it makes one row a repeat of the other."""
    independent: bool
    """Whether each row can be decided alone, wherever it lies."""
    schema: pa.Schema

    @property
    def spark_schema(self) -> StructType:
        return from_arrow_schema(self.schema, prefer_timestamp_ntz=True)


class Task:
    def __init__(self, job: Job, snapshot: bytes | None = None) -> None:
        self._job = job
        self._rejections: list[Rejection] = []
        self._gives_rejections = job.schema.types[-1] == _REJECTION
        on_rejected = self._rejections.append if self._gives_rejections else _refuse
        self.stream: Stream = job.model.stream(on_rejected=on_rejected, snapshot=snapshot, **job.options)
        self._last_row: pa.RecordBatch | None = None

    def push(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """The rows are sorted by key, and then in order."""
        job = self._job
        if job.ties != "allowed":
            self._check_ties(batch)
        yield from self.for_spark(self.stream.push(pa.record_batch(batch.columns[: len(job.names)], job.names)))
        if self._rejections:
            rows = [{"rejection": (each.cause, each.problem, as_json(each.values))} for each in self._rejections]
            self._rejections.clear()
            yield pa.RecordBatch.from_pylist(rows, job.schema)

    def for_spark(self, decisions: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """The decisions in the job's schema, if there are any."""
        if not len(decisions):
            return
        if self._gives_rejections:
            decisions = decisions.append_column("rejection", pa.nulls(len(decisions)))
        columns = [decisions[field.name].cast(field.type, safe=False) for field in self._job.schema]
        yield pa.RecordBatch.from_arrays(columns, schema=self._job.schema)

    def _check_ties(self, batch: pa.RecordBatch) -> None:
        job = self._job
        sort_columns = list(dict.fromkeys(job.keys + job.order))
        shown = list(dict.fromkeys(job.keys + job.shown_order))
        rows = batch if job.ties == "same cells" else batch.select(list(dict.fromkeys(sort_columns + shown)))
        if self._last_row is not None:
            rows = pa.concat_batches([self._last_row, rows])
        self._last_row = rows[-1:]
        ties_with_next = pa.scalar(True)
        for name in reversed(sort_columns):  # the last is the likeliest to differ
            ties_with_next = pc.and_(ties_with_next, pc.equal(rows[name][1:], rows[name][:-1]))
            if not ties_with_next.true_count:
                return
        for row in pc.indices_nonzero(ties_with_next).to_pylist():
            if job.ties == "same cells" and _are_alike(rows[row : row + 2].select(range(len(job.names)))):
                continue
            place = ", ".join(str(rows[name][row]) for name in shown)
            raise DataError(
                f"two rows are both at ({place}), and Spark does not keep the order in which they came. "
                "Give order_by with columns that tell them apart, or set input.time and input.serial in the recipe."
            )


def _are_alike(pair: pa.RecordBatch) -> bool:
    """Compared as text, in which NaN equals NaN."""
    first, second = pair.to_pylist()
    return repr(first) == repr(second)


def _refuse(rejection: Rejection) -> None:
    row = as_json(rejection.values).decode()
    raise DataError(f"the row {row:.300}: {rejection.problem} To go on past such rows, give rejected=True.")


def plan(
    model: Model, dataframe: DataFrame, options: Mapping[str, Any], order_by: Sequence[str], rejected: bool
) -> tuple[Job, DataFrame]:
    """The job, and just the columns that it needs."""
    stream = model.stream(**options)
    recipe = stream.recipe
    given = recipe.input
    data_names = dict(zip(recipe.needs(), stream.needs, strict=True))
    if made := {*given.key, given.time, given.serial} - {None, *data_names}:
        raise DataError(
            f'Spark groups and orders by "{made.pop()}", which a transform makes. Make it in Spark instead.'
        )
    independent = recipe.window.kind == "row" and not (given.key or given.serial or order_by or stream.looks_back)
    independent &= not (recipe.decision.rules and given.time)  # a rule may read the times of windows
    time_and_serial = [data_names[name] for name in (given.time, given.serial) if name]
    # With a serial these follow `order_by`, so that rows which still tie are repeats.
    order = list(dict.fromkeys([*order_by, *time_and_serial])) if given.serial or not order_by else list(order_by)
    if not order and not independent:
        raise DataError("Spark keeps no order of rows. Set input.time or input.serial, or give order_by.")
    if recipe.window.reset and not order_by and not independent:
        raise DataError("window.reset means that clocks restart, so times do not give the order. Give order_by.")

    names = list(dict.fromkeys([*stream.needs, *order]))
    paths = dict(_paths(dataframe.schema, ()))
    found = [list(paths.values())[place] for place in matched(list(paths), names).values()]
    alias = {name: f"c{place}" for place, name in enumerate(names)}
    rows = dataframe.select([functions.col(path).alias(name) for path, name in zip(found, alias.values(), strict=True)])
    spark_types = {name: rows.schema[alias[data_name]].dataType for name, data_name in data_names.items()}
    for key in () if recipe.log.learnt.text_files_only else given.key:
        if isinstance(spark_types[key], StringType):  # a stream trims keys, so rows must be grouped by what is left
            column = alias[data_names[key]]
            rows = rows.withColumn(column, functions.regexp_replace(column, _SPACES_AROUND, ""))
    has_halves = any(need.holds == "half" for need in stream.needs.values())
    as_text = [
        data_names[name]
        for name in (given.time, given.serial)
        if name and data_names[name] in order
        if isinstance(spark_types[name], StringType) or (has_halves and name == given.time)
    ]
    parsed = {name: f"parsed{place}" for place, name in enumerate(as_text)}
    job = Job(
        model=model,
        options=options,
        names=list(stream.needs),
        keys=[alias[data_names[name]] for name in given.key],
        order=[parsed.get(name, alias[name]) for name in order],
        shown_order=[alias[name] for name in order],
        ties="allowed" if independent or (given.serial and given.time) else "same cells" if given.serial else "refused",
        independent=independent,
        schema=_decision_schema(stream, spark_types, independent, rejected),
    )
    return job, with_parsed(rows, model, options, parsed) if parsed else rows


def _decision_schema(
    stream: Stream, spark_types: Mapping[str, DataType], independent: bool, rejected: bool
) -> pa.Schema:
    """Spark needs it before any row is seen, so the types of keys, times and kept columns come from the DataFrame."""
    given = stream.recipe.input
    types = {field.name: _spark_compatible(field.type) for field in stream.schema}
    if keys := {name: to_arrow_type(spark_types[name]) for name in given.key}:
        types["key"] = pa.struct(keys) if len(keys) > 1 else keys[given.key[0]]
    if given.time:
        log = stream.recipe.log
        is_local = log.timezone and not log.learnt.text_files_only
        had_zone = isinstance(spark_types[given.time], StringType) and getattr(types["end_time"], "tz", None)
        zone = "UTC" if is_local or had_zone or isinstance(spark_types[given.time], TimestampType) else None
        types["start_time"] = types["end_time"] = pa.timestamp("us", zone)
    types |= {name: to_arrow_type(spark_types[name]) for name in given.keep}
    if rejected:
        types["rejection"] = _REJECTION
    left_out = ("start_row", "end_row") if independent else ()
    return pa.schema({name: kind for name, kind in types.items() if name not in left_out})


def _paths(struct: StructType, outer: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each column and inner field: its name with dots, and how Spark spells it."""
    for field in struct.fields:
        path = (*outer, field.name)
        yield ".".join(path), ".".join("`" + name.replace("`", "``") + "`" for name in path)
        if hasattr(field.dataType, "fields"):
            yield from _paths(field.dataType, path)


def _spark_compatible(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_type)
    if pa.types.is_unsigned_integer(kind):
        return pa.int64()
    return pa.string() if kind == pa.large_string() else kind
