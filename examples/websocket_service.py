"""A WebSocket service: each device sends its readings as JSON, and gets its own decisions back.

pip install fastapi 'uvicorn[standard]'
MODEL=model.ffm uvicorn --factory websocket_service:create_app

It takes a device's word for its name, so put your own authentication before it.
"""

import os

from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from pydantic_core import from_json, to_json

import framefold as ff
from framefold.connectors.aio import AsyncStream


def create_app() -> FastAPI:
    model = ff.load(os.environ["MODEL"])
    [key] = model.recipe.input.key
    live = AsyncStream(model.stream())  # one stream serves every device
    connected: set[str] = set()
    app = FastAPI()

    @app.websocket("/devices/{device}")
    async def follow(socket: WebSocket, device: str) -> None:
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
