"""Choosing the columns to read from a file whose columns may be structs."""

import pyarrow as pa

from framefold.io.column_names import names_time_of_day
from framefold.io.tables import no_rows, with_struct_fields
from framefold.parts import LogFile


def needed_columns(file: LogFile, schema: pa.Schema) -> list[str]:
    """The columns that are needed, and the structs that have a field which is."""
    columns = schema.names
    paths = file.pick(with_struct_fields(no_rows(schema), file.needs).schema.names)
    fields = [path for path in paths if path not in columns]
    structs = [name for name in columns if any(path.startswith(f"{name}.") for path in fields)]
    return list(dict.fromkeys([*(path for path in paths if path in columns), *structs, *_times_of_day(file, schema)]))


def _times_of_day(file: LogFile, schema: pa.Schema) -> list[str]:
    """The columns that a bare date may have to be joined to."""
    if not any(need.holds == "time" for need in (file.needs or {}).values()):
        return []
    fields = [field for field in schema if schema.get_field_index(field.name) >= 0]  # not those of a repeated name
    return [field.name for field in fields if pa.types.is_time(field.type) or names_time_of_day(field.name)]
