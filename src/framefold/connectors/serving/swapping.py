"""Changing to another model while the service runs, when its file is replaced."""

import time
from collections.abc import Iterable
from pathlib import Path

from framefold import FramefoldError, load
from framefold._support.serve_log import log
from framefold.connectors.serving.journal import JournalledStream
from framefold.connectors.serving.outbox import Outbox

_LOOK_SECONDS = 0.5


class ModelWatcher:
    """Each version of the file is tried once. One that is still being written fails its checksum, and changes again."""

    def __init__(self, path: Path, plugins: Iterable[object], journal: JournalledStream, outbox: Outbox) -> None:
        self._path = path
        self._plugins = plugins
        self._journal = journal
        self._outbox = outbox
        self._version: tuple[int, ...] | None = None
        """None at first, as the file may have been replaced since the service loaded it."""
        self._looked_at = time.monotonic()

    def now_and_then(self) -> None:
        """Call it between batches, when all that the stream has done is committed."""
        if time.monotonic() < self._looked_at + _LOOK_SECONDS:
            return
        self._looked_at = time.monotonic()
        try:
            status = self._path.stat()  # through any link, which is how Kubernetes replaces a mounted file
        except OSError:
            return
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if version != self._version:
            self._version = version
            self._swap()

    def _swap(self) -> None:
        in_use = self._journal.model.fingerprint
        try:
            model = load(self._path, self._plugins)
            if model.fingerprint == in_use:
                return
            self._journal.swap(model)
        except (FramefoldError, OSError) as error:
            log.warning("The model's file has changed, but %s stays in use: %s", in_use, error)
            return
        self._outbox.commit_and_send(self._journal.save_model)
        log.info("The model %s has taken over from %s.", model.fingerprint, in_use)
