"""Database servers for tests and benchmarks, on loopback and in temporary folders.

Each is a context manager that yields its URL. The fixtures start one of each for a whole test run.
"""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "dummy-secret-1"
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name, *folders):
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    if found := shutil.which(name, path=path):
        return found
    raise RuntimeError(f"{name} is not installed. `make test-engines` installs it.")


@contextmanager
def serving(command, folder, ready, *, stop=signal.SIGTERM, **options):
    """Runs a server from when `ready()` stops raising until the block ends."""
    log = Path(folder, "server.log")
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + 180
        while True:
            try:
                ready()
                break
            except Exception as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start: {log.read_text()}") from error
                time.sleep(0.1)
        yield log
    finally:
        process.send_signal(stop)
        process.wait()


@contextmanager
def postgres(**settings):
    """Yields a superuser's URL. `settings` are the server's, such as `log_statement="all"`."""
    import psycopg

    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    # PostgreSQL refuses to run as root.
    user = {"user": "postgres", "group": "postgres", "extra_groups": []} if IS_ROOT else {}
    port = free_port()
    url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if IS_ROOT:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, "postgres")
        create = "-D data -U tester -A scram-sha-256 --pwfile password -E UTF8 --locale C.UTF-8 -N"
        create = [program("initdb", *folders), *create.split()]
        subprocess.run(create, cwd=folder, check=True, capture_output=True, **user)
        settings = {
            "port": port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "off",
            "timezone": "America/Los_Angeles",  # Nothing may rely on the server being in UTC.
        } | settings
        start = [program("postgres", *folders), "-D", "data"]
        start += [f"--{key}={value}" for key, value in settings.items()]
        with serving(
            start, folder, lambda: psycopg.connect(url).close(), stop=signal.SIGINT, **user
        ):
            yield url


@contextmanager
def mariadb():
    """Yields an administrator's URL, for the database `shop`."""
    import pymysql

    port = free_port()
    with tempfile.TemporaryDirectory(prefix="mariadb-") as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        common += ["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0"]
        create = [program("mariadb-install-db"), *common, "--skip-test-db", "--skip-name-resolve"]
        subprocess.run(create, check=True, capture_output=True)
        Path(folder, "init.sql").write_text(
            "CREATE DATABASE shop;\n"
            f"CREATE USER tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO tester@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        start = [program("mariadbd"), *common, f"--port={port}", "--bind-address=127.0.0.1"]
        start += [f"--socket={folder}/socket", f"--init-file={folder}/init.sql"]
        start += ["--skip-name-resolve", "--character-set-server=utf8mb4"]
        start += ["--default-time-zone=-08:00"]
        login = {"host": "127.0.0.1", "port": port, "user": "tester", "password": PASSWORD}
        with serving(start, folder, lambda: pymysql.connect(**login).close()):
            yield f"mysql://tester:{PASSWORD}@127.0.0.1:{port}/shop"


def new_postgres_database(server_url):
    import psycopg

    name = f"test_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database of the test's own."""
    return new_postgres_database(postgres_server)


@pytest.fixture(scope="session")
def mariadb_server():
    with mariadb() as url:
        yield url
