"""Emulators of Azure's and Google's stores. Each gives the store, and a function that fetches the
files under a path, by their names within it."""

import base64
import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote

import pyarrow.fs
from relay import relay
from servers import DIRECT, HERE, PASSWORD, USER, Store, free_port, wait_until


@contextlib.contextmanager
def listening(command, port, **details):
    def is_ready():
        assert server.poll() is None, f"{command[0]} has ended"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **details) as server:
        try:
            wait_until(is_ready, "the emulator")
            yield server
        finally:
            server.kill()


@contextlib.contextmanager
def azurite(peers, directory):
    subprocess.run([HERE / "install_azurite", peers], check=True)
    port = free_port()
    key = base64.b64encode(PASSWORD.encode()).decode()
    home = Path(peers) / "azurite"
    command = [home / "node/bin/node", home / "node_modules/.bin/azurite-blob", "--silent"]
    command += ["--blobHost", "127.0.0.1", "--blobPort", str(port), "--location", directory]
    command += ["--disableTelemetry", "--skipApiVersionCheck"]

    def fetch(path):
        files = view.get_file_info(pyarrow.fs.FileSelector(f"lake/{path}", recursive=True))
        return {
            own.path.removeprefix(f"lake/{path}/"): view.open_input_file(own.path).read()
            for own in files
            if own.is_file
        }

    with listening(command, port, env=os.environ | {"AZURITE_ACCOUNTS": f"{USER}:{key}"}) as server:
        view = pyarrow.fs.AzureFileSystem(
            USER,
            account_key=key,
            blob_storage_authority=f"127.0.0.1:{port}",
            dfs_storage_authority=f"127.0.0.1:{port}",
            blob_storage_scheme="http",
            dfs_storage_scheme="http",
        )
        view.create_dir("lake")
        options = {"fs.azure.account.key": key, "azure_allow_http": "true"}
        options["azure_endpoint"] = f"http://127.0.0.1:{port}/{USER}"
        yield Store(f"abfs://lake@{USER}.dfs.core.windows.net", options, server), fetch


def as_json_upload(request):
    """The emulator takes an upload only in the JSON API's form, and so none in parts."""
    if request.command == "PUT":
        _, bucket, name = request.path.split("/", 2)
        request.command = "POST"
        request.path = f"/upload/storage/v1/b/{bucket}/o?uploadType=media&name={name}"
        if generation := request.headers["x-goog-if-generation-match"]:
            request.path += f"&ifGenerationMatch={generation}"


def add_etag(headers, content):
    if content.startswith(b'{"kind":"storage#object"'):
        headers.append(("ETag", json.loads(content)["etag"]))
    return content


@contextlib.contextmanager
def fake_gcs(peers, directory):
    subprocess.run([HERE / "install_fake_gcs", peers], check=True)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    (directory / "lake").mkdir()

    def fetch(path):
        objects = f"{url}/storage/v1/b/lake/o"
        listed = json.load(DIRECT.open(f"{objects}?prefix={quote(path)}/"))["items"]
        return {
            name.removeprefix(f"{path}/"): DIRECT.open(
                f"{objects}/{quote(name, safe='')}?alt=media"
            ).read()
            for name in (own["name"] for own in listed)
        }

    command = [Path(peers) / "fake-gcs/fake-gcs-server", "-scheme=http", "-backend=memory"]
    command += ["-host=127.0.0.1", f"-port={port}", "-public-host=127.0.0.1", f"-data={directory}"]
    with listening([*command, "-log-level=error"], port) as server, relay(url) as proxy:
        proxy.fault, proxy.amend = as_json_upload, add_etag
        account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
        account |= {"gcs_base_url": proxy.url, "disable_oauth": True}
        (directory / "key.json").write_text(json.dumps(account))
        options = {"gs.auth.service.account.json.keyfile": str(directory / "key.json")}
        yield Store("gs://lake", options | {"google_allow_http": "true"}, server), fetch
