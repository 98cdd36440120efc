"""Runs an app under uvicorn, in a thread."""

import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn
from fastapi import FastAPI
from langserve import add_routes


@contextmanager
def run_app(app):
    """Serve `app` on a free loopback port, and yield an HTTP client for it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with httpx.Client(base_url=address, timeout=30, verify=False) as client:
            yield client
        server.should_exit = True
        thread.join(10)


def get_url(client, path):
    return str(client.base_url.join(path))


def create_langserve_app(runnables):
    """Return an app with LangServe's own routes, as a user would build it."""
    app = FastAPI()
    for name, runnable in runnables.items():
        add_routes(app, runnable, path=f"/{name}")
    return app
