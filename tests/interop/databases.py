"""Real databases on loopback, and Kafka Connect with Debezium to capture them."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from servers import HERE, PASSWORD, USER, free_port, save_properties, wait_until
from source_servers import installed


class Postgres:
    """Debian's server. It refuses to run as root, so root lends it the user nobody."""

    def __init__(self, directory):
        homes = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        assert homes, "Debian's package postgresql is not installed"
        self.home, self.port = homes[-1], free_port()
        user = {"user": "nobody"} if os.getuid() == 0 else {}
        if user:
            shutil.chown(directory, **user)
        start = {"cwd": directory, "stdout": subprocess.DEVNULL, **user}
        create = ["-D", "data", "-U", USER, "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([self.home / "initdb", *create], check=True, **start)
        settings = ["--wal_level=logical", "--fsync=off", "-h", "127.0.0.1", "-k", ""]
        command = [self.home / "postgres", "-D", "data", "-p", str(self.port), *settings]
        self.process = subprocess.Popen(command, **start)
        self.login = ["-h", "127.0.0.1", "-p", str(self.port), "-U", USER, "-d", "postgres"]
        probe = [self.home / "pg_isready", "-q", *self.login]
        wait_until(lambda: subprocess.run(probe).returncode == 0, "PostgreSQL")

    def run(self, script):
        command = [self.home / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *self.login]
        return subprocess.check_output(command, input=script, encoding="utf-8")

    def json_lines(self, table, _columns):
        return self.run(f"SELECT to_json(t) FROM {table} t;").splitlines()

    def connector(self, _kafka, _directory):
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.dbname": "postgres",
        }

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


class Mysql:
    """conda-forge's server, with the database `shop`."""

    def __init__(self, peers, directory, has_gtids):
        self.home = installed(peers, "mysql-8.4", "mysql-server=8.4", "mysql-client=8.4")
        self.port = free_port()
        server = [self.home / "mysqld", "--no-defaults", f"--datadir={directory}/data"]
        server += [f"--log-error={directory}/log", *["--user=root"] * (os.getuid() == 0)]
        subprocess.run([*server, "--initialize-insecure"], check=True)
        server += ["--bind-address=127.0.0.1", f"--port={self.port}", "--mysqlx=OFF"]
        server += [f"--socket={directory}/socket", "--default-time-zone=+00:00"]
        server += ["--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"]
        server += ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"] * has_gtids
        self.process = subprocess.Popen(server)
        self.client = [self.home / "mysql", "--no-defaults", f"--socket={directory}/socket"]
        self.client += ["--user=root", "--default-character-set=utf8mb4", "-NBr"]
        setup = f"CREATE DATABASE shop; CREATE USER {USER} IDENTIFIED BY '{PASSWORD}';"
        setup += f"GRANT ALL ON *.* TO {USER};"
        probe = [*self.client, "-e", setup]
        wait_until(lambda: subprocess.run(probe, capture_output=True).returncode == 0, "MySQL")

    def run(self, script):
        return subprocess.check_output([*self.client, "shop"], input=script, encoding="utf-8")

    def json_lines(self, table, columns):
        members = ", ".join(f"'{name}', {name}" for name in ["id", *columns])
        return self.run(f"SELECT JSON_OBJECT({members}) FROM {table};").splitlines()

    def connector(self, kafka, directory):
        return {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.password": PASSWORD,
            "database.server.id": 7,
            "database.include.list": "shop",
            "schema.history.internal.kafka.bootstrap.servers": kafka.address,
            "schema.history.internal.kafka.topic": f"history-{directory.name}",
        }

    def stop(self):
        self.process.kill()
        self.process.wait()


class Connect:
    """A standalone worker. Its connectors come from `add_connector`, or by REST once it runs."""

    def __init__(self, peers, kafka, directory, flush_seconds):
        subprocess.run([HERE / "install_peer", "debezium", peers], check=True)
        self.kafka, self.directory, self.address = kafka, directory, f"127.0.0.1:{free_port()}"
        worker = {
            "bootstrap.servers": kafka.address,
            "listeners": f"http://{self.address}",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "offset.storage.file.filename": directory / "offsets",
            "offset.flush.interval.ms": flush_seconds * 1000,
            "plugin.discovery": "service_load",
        }
        self.command = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{peers}/debezium/jars/*"]
        self.command += ["org.apache.kafka.connect.cli.ConnectStandalone"]
        self.command += [save_properties(directory / "worker.properties", worker)]
        self.log = directory / "connect.log"

    def add_connector(self, database, settings):
        """It has its defaults but for `settings`."""
        connector = database.connector(self.kafka, self.directory) | {
            "name": "capture",
            "database.hostname": "127.0.0.1",
            "database.port": database.port,
            "database.user": USER,
        }
        path = self.directory / "connector.properties"
        self.command += [save_properties(path, connector | settings)]
        self.topic_prefix = settings["topic.prefix"]

    def start(self):
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def check(self):
        log = self.log.read_text()
        assert self.process.poll() is None and "unrecoverable" not in log, log[-5000:]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """The worker saves its offsets first."""
        self.process.terminate()
        self.process.wait()
