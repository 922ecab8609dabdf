"""Real stores and brokers on loopback."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.request
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.fs
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

HERE = Path(__file__).parent
USER, PASSWORD, REGION = "tester", "test-password", "us-east-1"
# Has only those rights in Kafka that a test grants.
GUEST = "guest"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Store:
    root: str
    options: dict = field(default_factory=dict)
    process: subprocess.Popen | None = None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(holds, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


@contextlib.contextmanager
def minio(peers, directory):
    address = f"127.0.0.1:{free_port()}"
    settings = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "BROWSER": "off", "UPDATE": "off"}
    command = [f"{peers}/minio/bin/minio", "server", "--quiet", "--address", address, directory]
    env = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}

    def is_ready():
        assert server.poll() is None, "MinIO has ended"
        with contextlib.suppress(OSError):
            return DIRECT.open(f"http://{address}/minio/health/cluster")

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(is_ready, "MinIO")
            pyarrow.fs.S3FileSystem(
                access_key=USER,
                secret_key=PASSWORD,
                region=REGION,
                endpoint_override=f"http://{address}",
                allow_bucket_creation=True,
            ).create_dir("lake")
            options = {"access-key": USER, "secret-key": PASSWORD, "endpoint.region": REGION}
            options |= {"endpoint": f"http://{address}", "path.style.access": "true"}
            options = {f"s3.{name}": value for name, value in options.items()}
            yield Store("s3://lake", options, server)
        finally:
            server.kill()


def metrics(url):
    """A command's samples, by name and labels."""
    lines = DIRECT.open(url, timeout=5).read().decode().splitlines()
    samples = (line.removeprefix("alluvium_").rsplit(" ", 1) for line in lines if line[0] != "#")
    return {name: float(value) for name, value in samples}


@contextlib.contextmanager
def prometheus(peers, directory, target, rules):
    """Gives a function that lists the alerts which fire."""
    address = f"127.0.0.1:{free_port()}"
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "alluvium", "static_configs": [{"targets": [target]}]}],
    }
    (directory / "prometheus.yml").write_text(json.dumps(settings))

    def ask(path):
        return json.load(DIRECT.open(f"http://{address}/api/v1/{path}"))["data"]

    def has_scraped():
        assert server.poll() is None, "Prometheus has ended"
        with contextlib.suppress(OSError):
            return ask("query?query=alluvium_table_state")["result"]

    def firing():
        alerts = ask("alerts")["alerts"]
        return [own["labels"]["alertname"] for own in alerts if own["state"] == "firing"]

    command = [f"{peers}/prometheus/usr/bin/prometheus", f"--web.listen-address={address}"]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
    with subprocess.Popen(command, cwd=directory) as server:
        try:
            wait_until(has_scraped, "Prometheus")
            yield firing
        finally:
            server.kill()


@contextlib.contextmanager
def hdfs(peers, directory):
    class_path = f"{peers}/hdfs/classes:{peers}/hdfs/jars/*:{peers}/jars/*"
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", class_path, "MiniCluster", directory]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, cwd=directory, **pipes) as server:
        urls = (line.strip() for line in server.stdout if line.startswith("hdfs://"))
        # By default a client waits 400 ms to close most files.
        close_delay = "dfs.client.block.write.locateFollowingBlock.initial.delay.ms"
        yield Store(next(urls), {"dfs.replication": "1", close_delay: "10"})


class Kafka:
    """One KRaft broker. Its second listener asks for a password, and its third for TLS too."""

    def __init__(self, peers, directory):
        subprocess.run([HERE / "install_peer", "kafka", peers], check=True)
        self.directory = directory
        ports = {name: f"127.0.0.1:{free_port()}" for name in ("OPEN", "SASL", "TLS", "RAFT")}
        self.address, self.sasl_address, self.tls_address, raft = ports.values()
        self.certificate = directory / "certificate.pem"
        store = ["-keystore", directory / "keys.p12", "-storepass", PASSWORD, "-alias", "broker"]
        name = ["-dname", "CN=broker", "-ext", "san=ip:127.0.0.1", "-keyalg", "RSA"]
        for step in (["-genkeypair", *name], ["-exportcert", "-rfc", "-file", self.certificate]):
            subprocess.run(["keytool", *step, *store], check=True, capture_output=True)
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        login += f' user_{USER}="{PASSWORD}" user_{GUEST}="{PASSWORD}";'
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{raft}",
            "listeners": ",".join(f"{name}://{address}" for name, address in ports.items()),
            "listener.security.protocol.map": (
                "OPEN:PLAINTEXT,SASL:SASL_PLAINTEXT,TLS:SASL_SSL,RAFT:PLAINTEXT"
            ),
            "inter.broker.listener.name": "OPEN",
            "controller.listener.names": "RAFT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl.plain.sasl.jaas.config": login,
            "listener.name.tls.plain.sasl.jaas.config": login,
            "ssl.keystore.location": directory / "keys.p12",
            "ssl.keystore.password": PASSWORD,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USER}",
            "log.dirs": directory / "log",
            "log.cleaner.backoff.ms": 200,
            "num.partitions": 3,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
        }
        self.settings = save_properties(directory / "server.properties", settings)
        self.java = ["java", "-XX:TieredStopAtLevel=1", "-Xmx1g", "-cp", f"{peers}/kafka/jars/*"]
        cluster = base64.urlsafe_b64encode(b"A" + os.urandom(15)).decode().rstrip("=")
        tool = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", self.settings]
        subprocess.run([*self.java, *tool], check=True, capture_output=True)

    def start(self):
        with open(self.directory / "output", "ab") as log:
            command = [*self.java, "kafka.Kafka", self.settings]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self.admin = AdminClient(self.client())

        def is_ready():
            assert self.process.poll() is None, (self.directory / "output").read_text()
            with contextlib.suppress(KafkaException):
                return self.admin.list_topics(timeout=1).brokers

        wait_until(is_ready, "Kafka")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def client(self, **settings):
        own = {name.replace("_", "."): value for name, value in settings.items()}
        return {"bootstrap.servers": self.address, "log_level": 0, **own}

    def new_topic(self, partition_count, name=None, settings=None):
        name = name or f"topic-{uuid.uuid4()}"
        topic = NewTopic(name, partition_count, config=settings or {})
        self.admin.create_topics([topic])[name].result()
        wait_until(lambda: name in self.admin.list_topics(timeout=10).topics, "the topic")
        return name

    def delete_messages(self, topic):
        """As retention does, in the end."""
        partitions = self.admin.list_topics(topic, timeout=10).topics[topic].partitions
        ends = [TopicPartition(topic, number, -1) for number in partitions]
        for deletion in self.admin.delete_records(ends).values():
            deletion.result()

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"


def save_properties(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path
