"""A WebSocket service: each device sends its readings as JSON, and gets its own decisions back.

pip install fastapi 'uvicorn[standard]'
MODEL=model.ffm uvicorn --factory websocket_service:create_app

A device's rows must all reach one process, so uvicorn's --workers is refused. Start each worker on its own port,
with WORKERS set to all their addresses, between commas, and WORKER to its own. A device asks any of them for
/route/DEVICE, and connects to the address that it is given.

It takes a device's word for its name, so put your own authentication before it.
"""

import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from urllib.parse import quote

from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from pydantic_core import from_json, to_json

import framefold as ff
from framefold.connectors.aio import AsyncStream
from framefold.connectors.routing import worker_of


@asynccontextmanager
async def sole_worker(name: str) -> AsyncIterator[None]:
    """Holds a lock in the working folder. SQLite's works on every system, and ends with its process."""
    with closing(sqlite3.connect(f"{quote(name, safe='')}.lock", timeout=0)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            problem = f'"{name}" is running already, and two would split each device between them'
            raise RuntimeError(f"{problem}. Give each worker a port and a WORKER of its own.") from error
        yield


def create_app() -> FastAPI:
    model = ff.load(os.environ["MODEL"])
    [key] = model.recipe.input.key
    worker = os.environ.get("WORKER", "worker")
    workers = os.environ.get("WORKERS", worker).split(",")
    if worker not in workers:
        raise ValueError(f"Set WORKER to this worker's address, which is one of {workers}.")
    live = AsyncStream(model.stream())  # one stream serves all of this worker's devices
    connected: set[str] = set()
    app = FastAPI(lifespan=lambda _: sole_worker(worker))

    @app.get("/route/{device}")
    async def route(device: str) -> dict[str, str]:
        return {"worker": worker_of(device, workers)}

    @app.websocket("/devices/{device}")
    async def follow(socket: WebSocket, device: str) -> None:
        if worker_of(device, workers) != worker:
            await socket.close(1008, "This device belongs to another worker. Ask /route for it.")
            return
        if device in connected:
            await socket.close(1008, "This device is connected already.")
            return
        connected.add(device)
        try:
            await socket.accept()
            while (message := await socket.receive())["type"] != "websocket.disconnect":
                try:
                    row = from_json(message.get("text") or message.get("bytes") or "")
                    replies = [decision.to_dict() for decision in await live.push_row({**row, key: device})]
                except (ff.DataError, TypeError, ValueError) as error:
                    replies = [{"error": str(error)}]
                for reply in replies:
                    await socket.send_text(to_json(reply, inf_nan_mode="null").decode())
        except WebSocketDisconnect:
            pass
        finally:
            connected.remove(device)
            await live.close(device)  # frees its state; nobody is left to hear of its last, partial window

    return app
