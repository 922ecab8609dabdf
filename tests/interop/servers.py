"""Real stores on loopback."""

import contextlib
import os
import socket
import subprocess
import time
import urllib.request
from dataclasses import dataclass, field

import pyarrow.fs

USER, PASSWORD, REGION = "tester", "test-password", "us-east-1"


@dataclass
class Store:
    root: str
    options: dict = field(default_factory=dict)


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
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_ready():
        assert server.poll() is None, "MinIO has ended"
        with contextlib.suppress(OSError):
            return direct.open(f"http://{address}/minio/health/cluster")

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
            yield Store("s3://lake", {f"s3.{name}": value for name, value in options.items()})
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
