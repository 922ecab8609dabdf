"""A stand-in for a schema registry, on loopback.

It has those parts of Confluent's API that its Python serializer and a reader use, and the one call
of Apicurio's by which its converter registers a schema.
"""

import base64
import json
import ssl
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from servers import PASSWORD, USER


class Registry(ThreadingHTTPServer):
    """With a directory for its certificate, it speaks TLS and asks for a login."""

    def __init__(self, directory=None):
        super().__init__(("127.0.0.1", 0), Request)
        self.schemas, self.subjects, self.lock = [], {}, threading.Lock()
        self.failure_count = 0
        self.certificate = directory and directory / "registry.pem"
        if directory:
            key = directory / "registry.key"
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=r"]
            command += ["-addext", "subjectAltName=IP:127.0.0.1"]
            command += ["-addext", "basicConstraints=critical,CA:FALSE"]
            command += ["-keyout", key, "-out", self.certificate]
            subprocess.run(command, check=True, capture_output=True)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if directory else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, text, references, kind=None):
        with self.lock:
            schema = {"schema": text, "references": references or []}
            schema |= {"schemaType": kind} if kind and kind != "AVRO" else {}
            if schema not in self.schemas:
                self.schemas.append(schema)
            number = self.schemas.index(schema) + 1
            versions = self.subjects.setdefault(subject, [])
            if number not in versions:
                versions.append(number)
            return self.version(subject, versions.index(number) + 1)

    def version(self, subject, version):
        number = self.subjects[subject][version - 1]
        names = {"id": number, "guid": str(uuid.UUID(int=number))}
        return self.schemas[number - 1] | names | {"subject": subject, "version": version}


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.answer(self.find)

    def do_POST(self):
        body = self.read_body()
        self.answer(lambda path: self.add(path, json.loads(body)))

    def read_body(self):
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def find(self, path):
        match path:
            case ["schemas", "ids", number]:
                return self.server.schemas[int(number) - 1]
            case ["schemas", "guids", guid]:
                return self.server.schemas[uuid.UUID(guid).int - 1]
            case ["subjects", subject, "versions", version]:
                return self.server.version(subject, int(version))
        raise LookupError

    def add(self, path, body):
        match path:
            case ["subjects", subject, *_]:
                parts = body["schema"], body.get("references"), body.get("schemaType")
                return self.server.register(subject, *parts)
            case ["apis", "registry", "v2", "groups", _, "artifacts"]:
                return self.add_artifact(self.headers["X-Registry-ArtifactId"], body)
        raise LookupError

    def add_artifact(self, name, body):
        references = [
            {"name": own["name"], "subject": own["artifactId"], "version": int(own["version"])}
            for own in body.get("references") or []
        ]
        added = self.server.register(name, body.get("content") or json.dumps(body), references)
        ids = {"globalId": added["id"], "contentId": added["id"]}
        return ids | {"id": name, "version": str(added["version"]), "type": "AVRO"}

    def answer(self, act):
        login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.server.certificate and self.headers["Authorization"] != login:
            return self.send(401, {"error_code": 401, "message": "Unauthorized"})
        if self.server.failure_count:
            self.server.failure_count -= 1
            return self.send(503, {"error_code": 50003, "message": "No leader"})
        path = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        try:
            self.send(200, act(path))
        except LookupError:
            self.send(404, {"error_code": 40403, "message": "Schema not found"})

    def send(self, status, body):
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)
