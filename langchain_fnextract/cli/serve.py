"""`fnextract serve`: serve extractors and callers over HTTP."""

import socket
from contextlib import suppress

import click

from ..errors import import_extra
from .options import pause_garbage_collection


@click.command()
@click.argument("config")
@click.option(
    "--host", default="127.0.0.1", help="Any but a loopback address needs a key. Default: 127.0.0.1."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, help="0 picks a free one. Default: 8000."
)
@click.option(
    "--api-key",
    envvar="FNEXTRACT_API_KEY",
    help="The key that clients must send. Default: $FNEXTRACT_API_KEY.",
)
@click.option(
    "--state-database",
    type=click.Path(dir_okay=False, resolve_path=True),
    help="A SQLite file in which paused runs survive a restart.",
)
def run_server(config: str, host: str, port: int, api_key: str | None, state_database: str | None) -> None:
    """Serve the extractors and callers in CONFIG with LangServe.

    CONFIG is a TOML file, a Python file, or FILE.py:NAME or MODULE:NAME for a dict of runnables.
    """
    with pause_garbage_collection():
        uvicorn = import_extra("uvicorn", "serve")
        from ..serve import create_app
        from ..serve.authorization import is_loopback
        from .serve_config import load_config

        if api_key is None and not is_loopback(host):
            raise click.UsageError(
                f"--host {host!r} is not a loopback address, so it needs a key. Set FNEXTRACT_API_KEY."
            )
        runnables, limits = load_config(config)
        app = create_app(runnables, api_key, state_database=state_database, **limits)
    host = host.strip("[]")
    with create_listener(host, port) as listener, suppress(KeyboardInterrupt):
        url_host = f"[{host}]" if ":" in host else host
        base_url = f"http://{url_host}:{listener.getsockname()[1]}"
        for name in runnables:
            click.echo(f"{name}: {base_url}/{name.strip('/')}/playground/", err=True)
        uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=30)).run([listener])


def create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise click.ClickException(
            f"Can't listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from error
    # asyncio sets TCP_NODELAY only on sockets that it creates. Without it, each response waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
