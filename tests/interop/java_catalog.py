"""Java Paimon as the client of a REST, Hive or JDBC catalog."""

import contextlib
import functools
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from servers import HERE

JVM_FLAGS = [
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Duser.timezone=UTC",
    "-Djava.net.preferIPv4Stack=true",
    "--add-opens=java.base/java.net=ALL-UNNAMED",
]


class JavaError(Exception):
    """Has the messages of a Java exception and its causes. The stack trace is in a note."""


@functools.cache
def installed(peers, name):
    subprocess.run([HERE / "install_peer", name, peers], check=True)
    return Path(peers).resolve() / name


class Jvm:
    """Runs a class of java/catalogs, which answers each JSON line with one.

    It ends when its input closes, so it does not outlive even a killed test run.
    """

    def __init__(self, peers, main, jars=(), properties=None, directory=None):
        home = installed(peers, "catalogs")
        class_path = [home / "classes", home.parent / "classes", home.parent / "jars/*"]
        class_path += [home / "jars/*", *jars]
        flags = [f"-D{name}={value}" for name, value in (properties or {}).items()]
        self.launch(["java", *JVM_FLAGS, *flags], class_path, main, directory)

    def launch(self, command, class_path, main, directory=None):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (`kill` closes it)
        self.process = subprocess.Popen(
            [*command, "-cp", ":".join(map(str, class_path)), main],
            cwd=directory,
            env=os.environ | {"AWS_EC2_METADATA_DISABLED": "true"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            encoding="utf-8",
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @contextlib.contextmanager
    def killed_on_failure(self):
        try:
            yield
        except BaseException:
            self.kill()
            raise

    def step(self, op, **details):
        print(json.dumps({"op": op, **details}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            raise JavaError(f"the JVM has ended: {self.output()}")
        answer = json.loads(line)
        if "error" in answer:
            trace = answer["error"]
            error = JavaError(re.sub(r"\n\t+(at |\.\.\. ).*", "", trace).strip())
            error.add_note(trace)
            raise error
        return answer["result"]

    def output(self):
        """What the JVM has logged so far."""
        descriptor = self.log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def kill(self):
        self.process.kill()
        self.process.wait()
        for file in (self.process.stdin, self.process.stdout, self.log):
            with contextlib.suppress(BrokenPipeError):
                file.close()


def hive_client_jars(peers, version):
    """Hive 2.3's client also suits 3.1, but makes calls that 4 has removed."""
    jars = [installed(peers, "catalogs") / "spark/*"]
    if version == "4":
        home = installed(peers, "hive-4")
        return [home / "jars/*", home / "distribution/lib/*", *jars]
    return jars


def type_json(sql):
    """Paimon parses only atomic types from SQL. Nested ones must be in its JSON form."""
    nested = isinstance(sql, str) and re.fullmatch(r"(\w+)<(.*)>( NOT NULL)?", sql.strip())
    if not nested:
        return sql
    kind, inside, constraint = nested.groups("")
    parts, depth = [""], 0
    for character in inside:
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    if kind == "ROW":
        fields = enumerate(part.split(maxsplit=1) for part in parts)
        members = {
            "fields": [
                {"id": index, "name": name, "type": type_json(own)} for index, (name, own) in fields
            ]
        }
    else:
        names = ["key", "value"] if kind == "MAP" else ["element"]
        members = {name: type_json(part.strip()) for name, part in zip(names, parts, strict=True)}
    return {"type": kind + constraint, **members}


class JavaCatalog(Jvm):
    """A table's name is as in `db.t`. A row is a dict, with values as Values.java describes."""

    def __init__(self, peers, options, hive_version=None):
        is_hive = options.get("metastore") == "hive"
        super().__init__(
            peers, "CatalogPeer", hive_client_jars(peers, hive_version) if is_hive else []
        )
        self.holds_lock = False
        with self.killed_on_failure():
            self.step("open", options={"cache-enabled": "false", **options})

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Releases a held lock, which `kill` leaves behind as a crash would."""
        try:
            if self.holds_lock and self.process.poll() is None:
                self.release_lock()
        finally:
            self.kill()

    def databases(self):
        return self.step("databases")

    def create_database(self, name):
        self.step("createDatabase", database=name)

    def drop_database(self, name, cascade=False):
        self.step("dropDatabase", database=name, cascade=cascade)

    def tables(self, database):
        return self.step("tables", database=database)

    def create_table(
        self, name, columns, primary_key=(), partition_by=(), options=None, comment=None
    ):
        """A column's type is SQL, or Paimon's JSON."""
        self.step(
            "createTable",
            name=name,
            columns=[{"name": column, "type": type_json(sql)} for column, sql in columns.items()],
            primaryKey=primary_key,
            partitionBy=partition_by,
            options=options or {},
            comment=comment,
        )

    def schema(self, name):
        return self.step("schema", name=name)

    def location(self, name):
        return self.step("location", name=name)

    def alter(self, name, changes):
        """A change is as in the REST protocol: `{"action": "setOption", "key": …, "value": …}`."""
        self.step("alter", name=name, changes=changes)

    def rename(self, name, new_name):
        self.step("rename", name=name, to=new_name)

    def drop_table(self, name):
        self.step("dropTable", name=name)

    def write(self, name, rows):
        self.step("write", name=name, commits=[rows])

    def overwrite(self, name, rows):
        """By default, replaces only the partitions that have new rows."""
        self.step("overwrite", name=name, rows=rows)

    def read(self, name):
        return self.step("read", name=name)

    def compact(self, name):
        self.step("compact", name=name)

    def partitions(self, name):
        return self.step("partitions", name=name)

    def latest_snapshot(self, name):
        return self.step("latestSnapshot", name=name)

    def rollback(self, name, snapshot_id):
        self.step("rollback", name=name, snapshot=snapshot_id)

    def expire(self, name):
        self.step("expire", name=name)

    def start_commits(self, name, commits):
        """Commits each list of rows in the background. Other methods work meanwhile."""
        self.step("startCommits", name=name, commits=commits)

    def finish_commits(self):
        self.step("finishCommits")

    def hold_lock(self, database, table):
        self.step("holdLock", name=f"{database}.{table}")
        self.holds_lock = True

    def release_lock(self):
        self.holds_lock = False
        self.step("releaseLock")

    def try_lock(self, database, table, seconds):
        """Whether Java gets the lock in time. It releases it at once."""
        return self.step("tryLock", name=f"{database}.{table}", millis=round(seconds * 1000))

    def hive_table(self, name):
        return self.step("hiveTable", name=name)

    def hive_partitions(self, name):
        return self.step("hivePartitions", name=name)

    def hive_locks(self):
        return self.step("hiveLocks")

    def create_foreign_table(self, name):
        """Creates a Hive table of plain text."""
        self.step("createForeignTable", name=name)
