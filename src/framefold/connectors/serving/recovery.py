"""Starting from whatever the store holds."""

from collections.abc import Mapping
from typing import Any

from framefold import FileError, Model, StreamError, load
from framefold._support.serve_log import log
from framefold.connectors.serving.journal import JournalledStream, store_model
from framefold.connectors.serving.outbox import Outbox
from framefold.connectors.serving.store import Store


def recover(store: Store, outbox: Outbox, model: Model, given: Mapping[str, Any]) -> JournalledStream:
    """Send what was left, and restore the stream. Where its state cannot carry on, every key is closed.

    `given` are options of `Model.stream`.
    """
    outbox.send_what_was_left()
    fresh = model.stream(**given)
    options: dict[str, Any] = {**fresh.overrides, "columns": dict(given.get("columns") or {})}
    snapshot = b""
    last_decisions = []
    if stored_options := store.fact("options"):
        same_model = store.fact("model") == model.fingerprint
        old_model = model if same_model else load(store.blob("model"), model.plugins)
        old = JournalledStream(store, old_model, stored_options).stream
        try:
            saved = old.snapshot()
            if not same_model:  # on a copy, as the options may yet be refused
                swapped = old_model.stream(snapshot=saved, **stored_options)
                swapped.swap(model)
                saved = swapped.snapshot()
            snapshot = model.stream(snapshot=saved, **options).snapshot()
        except (FileError, StreamError) as error:
            message = "The model or its settings have changed, so %d keys are closed under the old. The cause: %s."
            cause = str(error).rsplit(". ", 1)[0].rstrip(".")  # its last sentence is a remedy, and none is needed
            log.info(message, old.stats.keys, cause)
            last_decisions = [old.flush()]

    def save() -> None:
        store_model(store, model, options)
        store.restart_journal(snapshot)

    outbox.commit_and_send(save, last_decisions)
    return JournalledStream(store, model, options)
