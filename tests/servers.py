"""Database servers for tests and benchmarks, on loopback and in temporary folders.

Each is a context manager that yields its URL. The fixtures start one of each for a whole test run.
"""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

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
                    ending = log.read_text()[-1000:]
                    raise RuntimeError(f"{command[0]} did not start: {ending}") from error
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
        # Redshift's driver cannot sign in to PostgreSQL by SCRAM.
        create = "-D data -U tester -A md5 --pwfile password -E UTF8 --locale C.UTF-8 -N"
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


def _listening(port):
    return lambda: socket.create_connection(("127.0.0.1", port), timeout=1).close()


@contextmanager
def fakesnow():
    """Yields a URL for the Snowflake emulator, which the real connector talks to."""
    port = free_port()
    start = [sys.executable, "-m", "uvicorn", "--factory", "fakesnow.server:create_app"]
    with (
        tempfile.TemporaryDirectory(prefix="fakesnow-") as folder,
        serving([*start, "--host=127.0.0.1", f"--port={port}"], folder, _listening(port)),
        # Otherwise the connector asks cloud metadata addresses where it is running.
        mock.patch.dict(os.environ, SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true"),
    ):
        yield (
            f"snowflake://tester:{PASSWORD}@account/shop/public?host=127.0.0.1&port={port}"
            "&protocol=http"
        )


@contextmanager
def bqemulator():
    """Yields a URL for the BigQuery emulator, which the real client talks to.

    It needs an environment of its own, since it pins another sqlglot:
    uv tool install bqemulator==1.4.0 --with numpy --with pytz --with duckdb==1.5.5
        --with duckdb-extension-spatial==1.5.5
    """
    emulator = Path(program("bqemulator", Path.home() / ".local/bin")).resolve()
    spatial = next(emulator.parents[1].glob("lib/*/*/duckdb_extension_spatial/*/*/spatial.*"))
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="bqemulator-") as folder:
        # With its one required extension in place, it downloads nothing.
        variables = {"HOME": folder, "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false"}
        install = f"import duckdb; duckdb.install_extension({str(spatial)!r})"
        subprocess.run([emulator.with_name("python"), "-c", install], env=variables, check=True)
        start = [emulator, "start", f"--rest-port={port}", "--grpc-port=0", "--log-level=warning"]
        with serving(start, folder, _listening(port), env=variables):
            # With a token given, the client looks for no credentials of its own.
            yield (
                f"bigquery://test-project/shop?api_endpoint=http://127.0.0.1:{port}"
                f"&token={PASSWORD}&location=EU"
            )


@contextmanager
def spark():
    """Yields a local session, and the URL of a Spark Connect server inside it."""
    from pyspark.sql import SparkSession

    port = free_port()
    with (
        tempfile.TemporaryDirectory(prefix="spark-") as folder,
        mock.patch.dict(os.environ, SPARK_LOCAL_IP="127.0.0.1"),
    ):
        settings = {
            "spark.master": "local[2]",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": port,
            "spark.sql.warehouse.dir": folder,
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.session.timeZone": "America/Los_Angeles",
        }
        session = SparkSession.builder.config(map=settings).getOrCreate()
        try:
            yield session, f"sc://127.0.0.1:{port}"
        finally:
            session.stop()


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


@pytest.fixture(scope="session")
def snowflake_server():
    with fakesnow() as url:
        yield url


@pytest.fixture(scope="session")
def bigquery_server():
    with bqemulator() as url:
        yield url


@pytest.fixture(scope="session")
def spark_server():
    with spark() as started:
        yield started
