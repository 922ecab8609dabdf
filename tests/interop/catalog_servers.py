"""Real catalog servers on loopback. Their `options` are those that a client opens them with."""

import contextlib
import os
from pathlib import Path

from java_catalog import Jvm, installed
from servers import PASSWORD, USER, free_port, wait_until

DLF = {
    "token.provider": "dlf",
    "dlf.access-key-id": USER,
    "dlf.access-key-secret": PASSWORD,
    "dlf.region": "cn-hangzhou",
}
CREDENTIALS = {
    "bear": {"token.provider": "bear", "token": PASSWORD},
    "dlf": DLF | {"dlf.signing-algorithm": "default"},
    "dlf-openapi": DLF | {"dlf.signing-algorithm": "openapi"},
}
HIVE_SCHEMAS = {"3.1": "hive-schema-3.1.0.derby.sql", "4": "hive-schema-4.0.0.derby.sql"}
# What the metastores' archives expect Hadoop to provide, beyond its shaded client.
HADOOP_LIBRARIES = ["javax.servlet-api", "commons-collections", "httpclient", "httpcore", "gson"]


class Server(Jvm):
    def wait_for_listener(self, port):
        """Also checks that the server listens nowhere but at that port of 127.0.0.1."""

        def is_listening():
            assert self.process.poll() is None, self.output()
            return listeners(self.process.pid)

        wait_until(is_listening, type(self).__name__)
        assert listeners(self.process.pid) == [f"0100007F:{port:04X}"], "not on loopback only"


def listeners(pid):
    """The TCP addresses at which a process listens, in the kernel's hexadecimal notation."""
    files = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            files.add(os.readlink(descriptor))
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    sockets = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [
        address
        for _, address, _, state, _, _, _, _, _, inode, *_ in sockets
        if state == "0A" and f"socket:[{inode}]" in files
    ]


class RestServer(Server):
    """Paimon's own test server. It lists databases, tables and partitions in pages of two.

    It is a test double with two flaws. A renamed table's files move, but its path does not, so it
    cannot be used afterwards. Namesakes in different databases list each other's partitions.
    """

    def __init__(self, peers, directory, auth="bear", defaults=None, overrides=None):
        self.options = {"metastore": "rest", "warehouse": "lake", **CREDENTIALS[auth]}
        super().__init__(peers, "RestServer")
        with self.killed_on_failure():
            port = self.step(
                "start",
                directory=str(Path(directory).resolve()),
                options=self.options,
                defaults={"prefix": "paimon", **(defaults or {})},
                overrides=overrides or {},
            )
            self.wait_for_listener(port)
        self.options["uri"] = f"http://127.0.0.1:{port}"

    def set_data_token(self, name, token, expires_millis):
        """`expires_millis` counts from the epoch."""
        self.step("setDataToken", name=name, token=token, expires=expires_millis)


class HiveServer(Server):
    """A metastore that keeps its state, locks included, in `postgres` or else in Derby's memory."""

    def __init__(self, peers, directory, version="3.1", postgres=None):
        directory = Path(directory).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        port = free_port()
        self.version = version
        self.options = {
            "metastore": "hive",
            "uri": f"thrift://127.0.0.1:{port}",
            "warehouse": f"file:{directory}",
        }
        hive = "org.apache.hadoop.hive.metastore"
        settings = {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            "derby.stream.error.field": "java.lang.System.err",
            "hive.metastore.warehouse.dir": self.options["warehouse"],
            "hive.metastore.schema.verification": "false",
        }
        spark = installed(peers, "catalogs") / "spark"
        if version == "2.3":
            jars, script = [spark / "*"], None
            settings["datanucleus.schema.autoCreateAll"] = "true"
            settings["datanucleus.connectionPoolingType"] = "DBCP"
        else:
            home = installed(peers, f"hive-{version}") / "distribution"
            script = str(home / "scripts/metastore/upgrade/derby" / HIVE_SCHEMAS[version])
            jars = [home / "lib/*", Path(peers).resolve() / "hdfs/jars/*"]
            jars += [jar for name in HADOOP_LIBRARIES for jar in spark.glob(f"{name}-*.jar")]
            settings["metastore.thrift.bind.host"] = "127.0.0.1"
            # The defaults of these two are classes of Hive's query engine, which is absent.
            settings["metastore.expression.proxy"] = f"{hive}.DefaultPartitionExpressionProxy"
            settings["metastore.task.threads.always"] = f"{hive}.events.EventCleanerTask"
        if postgres:
            database = postgres.new_database()
            url = f"jdbc:postgresql://127.0.0.1:{postgres.port}/{database}"
            settings |= {
                "javax.jdo.option.ConnectionURL": url,
                "javax.jdo.option.ConnectionDriverName": "org.postgresql.Driver",
                "javax.jdo.option.ConnectionUserName": USER,
                "javax.jdo.option.ConnectionPassword": PASSWORD,
            }
            postgres.run(Path(script.replace("derby", "postgres")).read_text(), database=database)
            script = None
        super().__init__(peers, "Metastore", jars, settings, directory)
        with self.killed_on_failure():
            self.step("start", version=version, port=port, script=script)
            self.wait_for_listener(port)


def jdbc_options(server, warehouse):
    """Makes a database for a catalog in a server of source_servers."""
    database = server.new_database()
    scheme = "postgresql" if server.is_postgres else "mysql"
    options = {
        "metastore": "jdbc",
        "uri": f"jdbc:{scheme}://127.0.0.1:{server.port}/{database}",
        "jdbc.user": USER,
        "jdbc.password": PASSWORD,
        "warehouse": str(warehouse),
    }
    if not server.is_postgres:
        # With four bytes a character, the key of paimon_table_properties is too long for MySQL.
        server.run(f"ALTER DATABASE {database} CHARACTER SET utf8mb3")
        server.run(f"GRANT ALL ON {database}.* TO {USER}")
        # Otherwise Java finds its tables in another catalog's database, and does not create them.
        options["jdbc.nullDatabaseMeansCurrent"] = "true"
    return options
