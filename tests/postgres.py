"""A throwaway PostgreSQL cluster on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def start_postgres():
    """Yield the superuser's URL and the cluster's directory."""
    bin_directory = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if bin_directory is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    # PostgreSQL refuses to run as root, and its own user can't enter pytest's directories.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "password").write_text("s3cret")
        if user:
            shutil.chown(directory, user)

        def run_program(program, *arguments):
            command = [bin_directory / program, "-D", directory / "data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        auth_options = ["-U", "boss", "-A", "scram-sha-256", "--pwfile=password"]
        run_program("initdb", *auth_options, "-E", "UTF8", "--locale=C", "-N")
        run_program("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory} -F")
        try:
            yield f"postgresql://boss:s3cret@127.0.0.1:{port}/postgres", directory
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")
