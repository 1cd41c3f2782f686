"""Finding an encoder's files. Only `fetched`, which `fit` calls, opens a connection."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from framefold import PluginError, RecipeError

COMMIT = "[0-9a-f]{40}"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_TOKENIZER = "tokenizer.json"
_USUAL_NETWORKS = ("onnx/model.onnx", "model.onnx")
_WEIGHTS_SUFFIXES = ("_data", ".data")
"""A large network keeps its weights beside it, under its own name with one of these."""
_FOLDERS = "FRAMEFOLD_ENCODERS"
"""The environment variable that lists more folders to look in."""


class Source(NamedTuple):
    """Where a recipe says that an encoder is. The `revision` of a folder is empty once it has been fitted."""

    model: str
    revision: str
    file: str | None

    @property
    def networks(self) -> tuple[str, ...]:
        return (self.file,) if self.file else _USUAL_NETWORKS

    @property
    def patterns(self) -> list[str]:
        """What to download."""
        return [_TOKENIZER, *(f"{network}*" for network in self.networks)]


class Files(NamedTuple):
    """The files of one copy of an encoder. Two are equal only while the files are unchanged."""

    tokenizer: Path
    network: Path
    weights: tuple[Path, ...]
    versions: tuple[tuple[int, ...], ...]

    def checksum(self) -> str:
        return _checksum(self)


@lru_cache(maxsize=16)
def _checksum(files: Files) -> str:
    """The SHA-256 of the files' SHA-256 digests, one after another."""
    whole = hashlib.sha256()
    for path in (files.tokenizer, files.network, *files.weights):
        try:
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise PluginError(f"{path}: cannot read the encoder: {error.strerror}.") from None
    return whole.hexdigest()


def _files_in(folder: Path, source: Source) -> Files | None:
    tokenizer = folder / _TOKENIZER
    network = next(filter(os.path.isfile, (folder / name for name in source.networks)), None)
    if network is None or not tokenizer.is_file():
        return None
    weights = tuple(filter(os.path.isfile, (Path(f"{network}{suffix}") for suffix in _WEIGHTS_SUFFIXES)))
    statuses = [path.stat() for path in (tokenizer, network, *weights)]
    versions = tuple((each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in statuses)
    return Files(tokenizer, network, weights, versions)


def fetched(source: Source) -> tuple[Files, str]:
    """The files, downloaded if need be, and their commit if they are from Hugging Face."""
    folder = Path(source.model).expanduser()
    # A slip in "models/small" must not fetch whatever a stranger has put under that name.
    if not _HUB_ID.fullmatch(source.model) or folder.parent.is_dir():
        if not folder.is_dir():
            raise RecipeError(f'the encoder "{source.model}" is no folder. Name one, or an id such as "owner/name".')
        return _required(folder, source), ""
    cached = _cached_snapshot(source)
    folder = cached if cached and _files_in(cached, source) else _downloaded_snapshot(source)
    return _required(folder, source), folder.name


def _required(folder: Path, source: Source) -> Files:
    if files := _files_in(folder, source):
        return files
    raise RecipeError(
        f'the encoder "{source.model}" lacks {_TOKENIZER}, or {" or ".join(source.networks)}. '
        'Choose one that was exported to ONNX, or name its network in "file".'
    )


def _cached_snapshot(source: Source) -> Path | None:
    """The folder in Hugging Face's cache, which is named for its commit."""
    from huggingface_hub import try_to_load_from_cache

    tokenizer = try_to_load_from_cache(source.model, _TOKENIZER, revision=source.revision)
    return Path(tokenizer).parent if isinstance(tokenizer, str) else None


def _downloaded_snapshot(source: Source) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(source.model, revision=source.revision, allow_patterns=source.patterns))
    except Exception as error:  # the client passes on those of its transports, which share no base
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise RecipeError(
            f'the encoder "{source.model}" is no folder, and cannot be downloaded from Hugging Face: {cause}. '
            "Check its id and the connection, or name a folder that holds it."
        ) from error


def found(source: Source, checksum: str) -> Files:
    """The copy on this machine that has the checksum."""
    if source.revision and not _HUB_ID.fullmatch(source.model):
        raise ValueError("the encoder has a commit, and no id on Hugging Face")
    other = None
    for folder in _folders(source):
        if files := _files_in(folder, source):
            if files.checksum() == checksum:
                return files
            other = folder
    problem = f"in {other} is not the one that the model was fitted with" if other else "is not on this machine"
    raise PluginError(
        f'the encoder "{source.model}" {problem} (checksum {checksum[:16]}). '
        f"Set {_FOLDERS} to a folder that holds it, or {_remedy(source, is_damaged=other is not None)}"
    )


def _folders(source: Source) -> Iterator[Path]:
    yield from (Path(each).expanduser() for each in os.environ.get(_FOLDERS, "").split(os.pathsep) if each)
    if not source.revision:
        yield Path(source.model).expanduser()
    elif cached := _cached_snapshot(source):
        yield cached


def _remedy(source: Source, is_damaged: bool) -> str:
    if not source.revision:
        return f"copy it to {Path(source.model).expanduser().absolute()}."
    # None of these words can hold a character that a shell would act on within double quotes.
    options = [f"--revision {source.revision}", *(f'--include "{pattern}"' for pattern in source.patterns)]
    options += ["--force-download"] if is_damaged else []
    return f"download it with: hf download {source.model} {' '.join(options)}"
