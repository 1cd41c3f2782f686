"""Deciding on live sound, as a microphone gives it."""

import json
from typing import Any

import pyarrow as pa

from framefold import DataError, Decision, FileError, Model, RecipeError
from framefold.parts import Array
from framefold_audio.rates import check_rate, rate_of
from framefold_audio.recording import LAST, TIME, Recording, mono
from framefold_audio.resampling import NO_SAMPLES


class Listener:
    """A model's stream, for chunks of sound at `sample_rate`. It decides as a replay of the same sound would.

    `options` are those of `Model.stream`, such as `window` and `snapshot`. Use it from one thread at a time.
    """

    def __init__(self, model: Model, sample_rate: float, **options: Any) -> None:
        self.stream = model.stream(**options)
        self._input = self.stream.recipe.input
        self._needs = self.stream.needs
        self._own_rate = check_rate(sample_rate)
        rates = list(filter(None, map(rate_of, self._needs)))
        if len(rates) != 1:
            raise RecipeError("expected a model that reads one column of sound, such as audio_16000.")
        if self._input.time and self._input.time_unit != "s":
            raise RecipeError('sound is timed in seconds. Fit the model with input.time_unit = "s".')
        self._rate = rates[0]
        self._recordings: dict[str, Recording] = {}
        """By their keys, as JSON."""
        if options.get("snapshot") is not None:
            self._restore(self.stream.position)

    def push(self, chunk: Any, /, **columns: Any) -> list[Decision]:
        """Take (samples,) or (samples, channels) of floats or integer PCM, and give the decisions that they complete.

        `columns` are the others that the recipe reads, such as `recording="desk"`.
        """
        return self._push(mono(chunk), self._completed(columns), last=False)

    def close(self, /, **columns: Any) -> list[Decision]:
        """End a recording, and give its last decisions. The next chunk with its key is at 0 seconds again."""
        columns = self._completed(columns)
        if self._key(columns) not in self._recordings:
            return []
        decisions = self._push(NO_SAMPLES, columns, last=True)
        del self._recordings[self._key(columns)]
        key = [columns[name] for name in self._input.key]
        return decisions + _objects(self.stream.close(key[0] if len(key) == 1 else key))

    def snapshot(self) -> bytes:
        """All the state, for `Listener(model, sample_rate, snapshot=...)`."""
        recordings = {key: recording.save() for key, recording in self._recordings.items()}
        return self.stream.snapshot({"sample_rate": self._own_rate, "recordings": recordings})

    def _restore(self, position: Any) -> None:
        try:
            rate = position["sample_rate"]
            self._recordings = {key: self._begin().restore(saved) for key, saved in position["recordings"].items()}
        except (LookupError, TypeError, ValueError, AttributeError):
            raise FileError("snapshot: no Listener took it. Restore it with Model.stream.") from None
        if rate != self._own_rate:
            raise FileError(f"snapshot: it was taken at {rate} samples a second. Restore it at that rate.")

    def _completed(self, columns: dict[str, Any]) -> dict[str, Any]:
        """The caller's columns, with defaults filled in.

        They are checked now, so that a refused chunk changes nothing.
        """
        made = (self._input.time, self._input.end)
        wanted = {name: need.default for name, need in self._needs.items() if name not in made and not rate_of(name)}
        if unknown := columns.keys() - wanted.keys():
            raise DataError(f'no column "{min(unknown)}" can be given. Choose from: {", ".join(wanted) or "none"}.')
        columns = wanted | columns
        if absent := [name for name in self._input.key if columns[name] is None]:
            raise DataError(f'no column "{absent[0]}", which input.key names. Give it, as in {absent[0]}="desk".')
        return columns

    def _key(self, columns: dict[str, Any]) -> str:
        return json.dumps([str(columns[name]) for name in self._input.key])

    def _begin(self) -> Recording:
        return Recording(self._own_rate, self._rate, timed=bool(self._input.time))

    def _push(self, samples: Array, columns: dict[str, Any], last: bool) -> list[Decision]:
        key = self._key(columns)
        if key not in self._recordings:
            self._recordings[key] = self._begin()
        rows = self._recordings[key].rows(samples, last)
        count = len(rows[TIME])
        if not count:
            return []
        made = {self._input.time: rows.pop(TIME), self._input.end: rows.pop(LAST)}
        rows |= {name: column for name, column in made.items() if name}
        return _objects(self.stream.push(rows | {name: [value] * count for name, value in columns.items()}))


def _objects(decisions: pa.RecordBatch) -> list[Decision]:
    return [Decision(**row) for row in decisions.to_pylist()]
