"""Servers to mirror, on loopback and at their default settings but for the log.

A test writes as the administrator. The job logs in with a password, and has only the rights that
the manual names.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pymysql
from servers import PASSWORD, USER, free_port, wait_until

ERRORS = (psycopg.Error, pymysql.Error)


def installed(peers, name, *packages):
    home = Path(peers) / name
    if not (home / "bin").exists():
        subprocess.run(
            ["micromamba", "create", "-yqp", home, "-c", "conda-forge", *packages], check=True
        )
    return home / "bin"


def new_server(peers, release, **settings):
    """`release` is as in postgres-18, mysql-8.4, mysql-9-gtid or mariadb."""
    return (Postgres if release.startswith("postgres") else Mysql)(peers, release, **settings)


class Server:
    def __init__(self, peers, release):
        self.peers, self.release, self.port = peers, release, free_port()
        # The user that runs a server cannot enter pytest's directories.
        self.directory = Path(tempfile.mkdtemp())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.directory)

    def start(self):
        def is_ready():
            assert self.process.poll() is None, (self.directory / "log").read_text()
            try:
                self.connect().close()
            except ERRORS:
                return False
            return True

        with open(self.directory / "log", "a") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, **self.account)
        wait_until(is_ready, self.release)

    def end(self, number):
        self.process.send_signal(number)
        self.process.wait(60)

    def run(self, *statements, database=None):
        with self.connect(database) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def url(self, database):
        return f"{self.scheme}://{USER}@127.0.0.1:{self.port}/{database}"


class Postgres(Server):
    scheme, quote, is_postgres = "postgres", '"', True

    def __init__(self, peers, release, settings=("wal_level=logical",), primary=None):
        super().__init__(peers, release)
        # The peers may lie in root's home, which no other user can enter.
        place = Path(tempfile.gettempdir()) / "alluvium-peers" if os.getuid() == 0 else peers
        self.home = installed(place, release, release.replace("postgres-", "postgresql="))
        self.settings = list(settings)
        # It refuses to run as root.
        self.account = {"cwd": self.directory} | ({"user": "nobody"} if os.getuid() == 0 else {})
        if os.getuid() == 0:
            shutil.chown(self.directory, "nobody")
        if primary:
            source = f"host=127.0.0.1 port={primary.port} user=admin dbname=postgres"
            self.tool(
                "pg_basebackup",
                "-D",
                "data",
                "-d",
                source,
                "-R",
                "-c",
                "fast",
                "-N",
                "-C",
                "-S",
                "standby",
            )
        else:
            self.tool(
                "initdb", "-D", "data", "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync"
            )
            rules = (
                "host all,replication admin 127.0.0.1/32 trust\n"
                "host all all 127.0.0.1/32 scram-sha-256\n"
            )
            (self.directory / "data" / "pg_hba.conf").write_text(rules)
        self.start()
        if not primary:
            self.run(f"CREATE USER {USER} REPLICATION PASSWORD '{PASSWORD}'")

    def tool(self, name, *arguments):
        subprocess.run(
            [self.home / name, *arguments], check=True, stdout=subprocess.DEVNULL, **self.account
        )

    def command(self):
        settings = [f"--{own}" for own in ["fsync=off", *self.settings]]
        return [
            self.home / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
            *settings,
        ]

    def connect(self, database=None):
        # What a test makes in a database is the job's user's, who can then publish it.
        options = f"-c role={USER} -c TimeZone=UTC" if database else ""
        login = {"host": "127.0.0.1", "port": self.port, "user": "admin", "options": options}
        return psycopg.connect(
            dbname=database or "postgres", autocommit=True, prepare_threshold=None, **login
        )

    def new_database(self):
        name = f"shop{uuid.uuid4().hex[:8]}"
        self.run(f"CREATE DATABASE {name} OWNER {USER}")
        self.run("SET ROLE NONE", f"ALTER SCHEMA public OWNER TO {USER}", database=name)
        return name

    def drop_database(self, name):
        self.run(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        self.run(f"DROP DATABASE {name} WITH (FORCE)")

    def stop(self):
        self.end(signal.SIGINT)

    def crash(self):
        self.end(signal.SIGQUIT)


class Mysql(Server):
    scheme, quote, is_postgres, account = "mysql", "`", False, {}

    def __init__(self, peers, release, settings=(), primary=None):
        super().__init__(peers, release)
        self.is_mariadb = release == "mariadb"
        self.base = [
            "--no-defaults",
            f"--datadir={self.directory}/data",
            *["--user=root"] * (os.getuid() == 0),
        ]
        self.settings = [
            "--sync-binlog=0",
            "--innodb-flush-log-at-trx-commit=2",
            f"--server-id={self.port}",
        ]
        quiet = {"check": True, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if self.is_mariadb:
            self.program = "/usr/sbin/mariadbd"
            self.settings += [
                "--log-bin=binlog",
                "--binlog-format=ROW",
                "--log-slave-updates",
                "--character-set-server=utf8mb4",
            ]
            login = ["--auth-root-authentication-method=normal", "--skip-test-db"]
            subprocess.run(["mariadb-install-db", *self.base, *login], **quiet)
        else:
            version = release.split("-")[1]
            packages = [f"mysql-{part}={version}" for part in ("server", "client")]
            self.program = installed(peers, f"mysql-{version}", *packages) / "mysqld"
            self.settings += ["--mysqlx=OFF", "--loose-innodb-redo-log-capacity=32M"]
            self.settings += ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"] * release.endswith(
                "gtid"
            )
            subprocess.run([self.program, *self.base, "--initialize-insecure"], **quiet)
        self.settings += settings
        self.start()
        if primary:
            self.follow(primary)
        else:
            rights = "SELECT, REPLICATION SLAVE, REPLICATION CLIENT"
            self.run(
                f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'", f"GRANT {rights} ON *.* TO {USER}"
            )

    def follow(self, primary):
        if self.is_mariadb:
            source = f"MASTER_HOST='127.0.0.1', MASTER_PORT={primary.port}, MASTER_USER='root'"
            self.run(f"CHANGE MASTER TO {source}, MASTER_USE_GTID=slave_pos", "START REPLICA")
        else:
            source = f"SOURCE_HOST='127.0.0.1', SOURCE_PORT={primary.port}, SOURCE_USER='root'"
            self.run(
                f"CHANGE REPLICATION SOURCE TO {source}, SOURCE_AUTO_POSITION=1", "START REPLICA"
            )

    def command(self):
        place = [
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.directory}/socket",
        ]
        return [self.program, *self.base, *place, *self.settings]

    def connect(self, database=None):
        login = {"unix_socket": f"{self.directory}/socket", "user": "root", "ssl_disabled": True}
        return pymysql.connect(
            database=database, autocommit=True, init_command="SET time_zone = '+00:00'", **login
        )

    def new_database(self):
        name = f"shop{uuid.uuid4().hex[:8]}"
        self.run(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return name

    def drop_database(self, name):
        self.run(f"DROP DATABASE {name}")

    def stop(self):
        self.end(signal.SIGTERM)

    def crash(self):
        self.end(signal.SIGKILL)
