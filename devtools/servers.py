"""Throwaway servers, each in a temporary folder and on a free loopback port.

    with PostgreSQL() as database, Redis() as redis:
        print(database.url, redis.url)
        redis.restart()

A server keeps its port across `stop()`, `start()` and `restart()`, and a database keeps its data.
"""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from devtools.processes import Process
from devtools.programs import find_program

HOST = "127.0.0.1"
_START_TIMEOUT = 120


def free_port() -> int:
    """A port below the ephemeral range, so that no client takes it while its server restarts."""
    for port in random.SystemRandom().sample(range(15_000, 32_000), 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((HOST, port))
            return port
    raise RuntimeError(f"Found no free port on {HOST}.")


class Server(ABC):
    """Runs within a `with` block, and leaves nothing behind."""

    apt_package: ClassVar[str]
    brew_package: ClassVar[str]
    ready_message: ClassVar[str]
    stop_signal: ClassVar[int] = signal.SIGTERM
    refuses_root: ClassVar[bool] = True

    port: int
    folder: Path
    process: Process

    @property
    @abstractmethod
    def url(self) -> str: ...

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.port = free_port()
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            if account := self._account():
                shutil.chown(self.folder, account["user"], account["group"])
            self._prepare()
            self.start()
            cleanup.callback(self.stop)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        """Start it, and return once it accepts connections."""
        log = self.folder / "server.log"
        self.process = Process(self._command(), log, cwd=self.folder, **self._account())
        deadline = time.monotonic() + _START_TIMEOUT
        while self.ready_message not in self.process.output:
            if not self.process.running or time.monotonic() > deadline:
                self.process.close()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.process.output}")
            time.sleep(0.01)

    def stop(self) -> None:
        """Shut it down, dropping its clients. Does nothing if it is not running."""
        try:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
        finally:
            self.process.close()

    def restart(self) -> None:
        self.stop()
        self.start()

    @abstractmethod
    def _prepare(self) -> None:
        """Fill the folder, before the first start."""

    @abstractmethod
    def _command(self) -> list[str | Path]: ...

    def _program(self, name: str) -> Path:
        return find_program(name, apt=self.apt_package, brew=self.brew_package)

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._program(program)), *arguments]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, **self._account()
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")

    def _account(self) -> dict[str, Any]:
        """The options of `subprocess` that give up root, where the server insists on that."""
        if not self.refuses_root or os.geteuid() != 0:
            return {}
        nobody = pwd.getpwnam("nobody")
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Redis(Server):
    """Keeps nothing on disk, so a restart also empties it."""

    apt_package = "redis-server"
    brew_package = "redis"
    ready_message = "Ready to accept connections"
    refuses_root = False

    def __init__(self, *settings: str) -> None:
        """Each of `settings` is a line of redis.conf."""
        self.settings = settings

    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}/0"

    def _prepare(self) -> None:
        lines = [f"bind {HOST}", f"port {self.port}", 'save ""', *self.settings]
        (self.folder / "redis.conf").write_text("\n".join(lines) + "\n")

    def _command(self) -> list[str | Path]:
        return [self._program("redis-server"), self.folder / "redis.conf"]


class RedisClusterNode(Redis):
    """It has no slots and knows no other node until it is told."""

    def __init__(self) -> None:
        self.bus_port = free_port()
        super().__init__("cluster-enabled yes", f"cluster-port {self.bus_port}")


class RedisSentinel(Redis):
    """Watches a running `Redis`, as the service `primary`."""

    ready_message = "+monitor master"

    def __init__(self, primary: Redis) -> None:
        super().__init__(f"sentinel monitor primary {HOST} {primary.port} 1")

    def _command(self) -> list[str | Path]:
        return [*super()._command(), "--sentinel"]


class Database(Server):
    """As durable as in production, unless `fsync` is off, which makes tests quicker."""

    def __init__(self, *, fsync: bool = True) -> None:
        self.fsync = fsync


class PostgreSQL(Database):
    apt_package = "postgresql"
    brew_package = "postgresql@17"
    ready_message = "database system is ready to accept connections"
    stop_signal = signal.SIGINT  # After SIGTERM it would wait for its clients to leave.

    @property
    def url(self) -> str:
        return f"postgresql://postgres@{HOST}:{self.port}/postgres"

    def _prepare(self) -> None:
        self._run(
            "initdb",
            "--pgdata=data",
            "--username=postgres",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        )

    def _command(self) -> list[str | Path]:
        return [
            self._program("postgres"),
            "-Ddata",
            f"--listen_addresses={HOST}",
            f"--port={self.port}",
            "--unix_socket_directories=",
            "--max_connections=300",
            "--timezone=UTC",
            f"--fsync={self.fsync}",
        ]


class MariaDB(Database):
    apt_package = "mariadb-server"
    brew_package = "mariadb"
    ready_message = "ready for connections"

    @property
    def url(self) -> str:
        return f"mysql://root@{HOST}:{self.port}/reactor"

    def _prepare(self) -> None:
        (self.folder / "init.sql").write_text("CREATE DATABASE IF NOT EXISTS reactor;\n")
        self._run(
            "mariadb-install-db",
            *self._options(),
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        )

    def _command(self) -> list[str | Path]:
        return [
            self._program("mariadbd"),
            *self._options(),
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--socket={self.folder / 'socket'}",
            f"--init-file={self.folder / 'init.sql'}",
            "--character-set-server=utf8mb4",
            "--max-connections=300",
        ]

    def _options(self) -> list[str]:
        no_fsync = [] if self.fsync else ["--debug-no-sync", "--innodb-flush-log-at-trx-commit=2"]
        # A server that starts deletes the temporary tables in its folder, even another server's.
        folders = [f"--datadir={self.folder / 'data'}", f"--tmpdir={self.folder}"]
        return ["--no-defaults", *folders, *no_fsync]


class PgBouncer(Server):
    """Pools every database of a running `PostgreSQL`, in transaction mode."""

    apt_package = "pgbouncer"
    brew_package = "pgbouncer"
    ready_message = "process up"

    def __init__(self, upstream: PostgreSQL) -> None:
        self.upstream = upstream

    @property
    def url(self) -> str:
        return f"postgresql://postgres@{HOST}:{self.port}/postgres"

    def _prepare(self) -> None:
        lines = [
            "[databases]",
            f"* = host={HOST} port={self.upstream.port} user=postgres",
            "[pgbouncer]",
            f"listen_addr = {HOST}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            "max_client_conn = 300",
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

    def _command(self) -> list[str | Path]:
        return [self._program("pgbouncer"), "pgbouncer.ini"]
