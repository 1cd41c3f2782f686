"""WAV and FLAC files as logs."""

from collections.abc import Iterator

import pyarrow as pa

from framefold.parts import LogFile, PathPattern, Reader
from framefold_audio.rates import check_rate, rate_of
from framefold_audio.recording import TIME, Recording, mono
from framefold_audio.wav import with_true_length

_BLOCK = 2**16


class Audio(Reader):
    """A row for each stretch of a recording, with its channels averaged.

    The columns are `audio_RATE` (a list of samples from -1 to 1, at the rate that the recipe asks for), `time` (the
    seconds before the first of them) and `last` (true in the recording's final row).
    """

    kind = "audio"
    suffixes = (".wav", ".flac")
    signatures = (b"fLaC",)
    why_no_draft = 'Sound needs the frames "mfcc". Start from the recipe in the README of framefold-audio.'

    pattern: PathPattern | None = None
    """As `log.path_pattern`, for recordings alone."""

    @property
    def path_pattern(self) -> str | None:
        return self.pattern

    def read(self, file: LogFile) -> Iterator[dict[str, pa.Array]]:
        import soundfile

        needs = file.needs or {}
        try:
            with soundfile.SoundFile(with_true_length(file.seekable())) as sound:
                rate = next(filter(None, map(rate_of, needs)), sound.samplerate)
                recording = Recording(check_rate(sound.samplerate), rate, timed=TIME in needs)
                last = False
                while not last:
                    samples = sound.read(_BLOCK, "float32", always_2d=True)
                    last = len(samples) < _BLOCK or sound.tell() == sound.frames
                    yield recording.rows(mono(samples), last)
        except soundfile.LibsndfileError as error:
            raise ValueError(error.error_string) from None
