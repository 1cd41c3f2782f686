"""A log reader for framefold."""

from collections.abc import Iterator

from framefold.parts import LogFile, Part, Reader, hookimpl


class Mine(Reader):
    """Lines of `name=value` pairs, parted by spaces."""

    kind = "mine"
    suffixes = (".mine",)
    typed = False  # so framefold converts the text to what the recipe needs

    def read(self, file: LogFile) -> Iterator[dict[str, list[str | None]]]:
        """Batches of rows, each as a dict of columns. A `ValueError` says that the file is damaged."""
        names = dict[str, None]()  # the columns so far, in the order in which they came
        for lines in file.lines():  # as they come, so that a pipe's rows are not held back
            rows = [dict(pair.split("=", 1) for pair in line.split()) for line in lines]
            names |= {name: None for row in rows for name in row}
            yield {name: [row.get(name) for row in rows] for name in names}


framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Mine]
