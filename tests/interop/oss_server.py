"""A stand-in for Alibaba's OSS, written from its documentation. It checks no signature.

It answers both OSS's own requests, which Java sends, and those in S3's form.
"""

import contextlib
import hashlib
import threading
import time
import uuid
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from servers import PASSWORD, USER, Store

# OSS wants the bucket in the host's name. With the endpoint "0.0.1", this one gives loopback.
BUCKET = "127"
PAGE_SIZE = 100
CONDITIONS = ["If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"]


class Refusal(Exception):
    """Has a status and a code."""


@dataclass
class Object:
    content: bytes
    time: float = field(default_factory=time.time)

    def facts(self):
        return {
            "ETag": etag(self.content),
            "LastModified": time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(self.time)),
            "Size": len(self.content),
        }


def etag(content):
    return f'"{hashlib.md5(content).hexdigest().upper()}"'


def elements(**children):
    return "".join(f"<{name}>{escape(str(text))}</{name}>" for name, text in children.items())


def document(name, content):
    return f'<?xml version="1.0" encoding="UTF-8"?><{name}>{content}</{name}>'.encode()


class Bucket(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.lock = threading.Lock()
        self.objects, self.uploads = {}, {}
        self.is_versioned = False
        self.refused_keys = []
        # By the end of a key, the answers that replace those to its next successful puts.
        self.failures = {}
        # By the end of a key, what happens once, just before its put.
        self.interruptions = {}


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        url = urlsplit(self.path)
        self.key = unquote(url.path[1:])
        if self.headers.get("Authorization", "").startswith("OSS "):
            # Alibaba's SDK puts the bucket in the path if the host is an address.
            self.key = self.key.removeprefix(f"{BUCKET}/")
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.body = self.read_body()
        for end in list(self.server.interruptions):
            if self.command == "PUT" and self.key.endswith(end):
                self.server.interruptions.pop(end)()
        try:
            if USER not in self.headers.get("Authorization", ""):
                raise Refusal(403, "InvalidAccessKeyId")
            with self.server.lock:
                status, headers, body = getattr(self, self.command.lower())()
        except Refusal as refusal:
            status, code = refusal.args
            headers, body = {}, document("Error", elements(Code=code, Message=code, RequestId=1))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body), "x-oss-request-id": 1}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def find(self, key):
        if key not in self.server.objects:
            raise Refusal(404, "NoSuchKey")
        return self.server.objects[key]

    def store(self, content):
        bucket = self.server
        # A bucket that has ever kept versions ignores the header.
        is_forbidden = self.headers["x-oss-forbid-overwrite"] == "true" and not bucket.is_versioned
        if is_forbidden and self.key in bucket.objects:
            bucket.refused_keys.append(self.key)
            raise Refusal(409, "FileAlreadyExists")
        bucket.objects[self.key] = Object(content)
        for end, failures in bucket.failures.items():
            if self.key.endswith(end) and failures:
                raise Refusal(*failures.pop())
        return bucket.objects[self.key]

    def get(self):
        if not self.key:
            return self.list()
        found = self.find(self.key)
        headers = {
            "ETag": etag(found.content),
            "Last-Modified": formatdate(found.time, usegmt=True),
        }
        size = len(found.content)
        if "Range" in self.headers:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start = int(first) if first else size - int(last)
            end = int(last) + 1 if first and last else size
            # Unlike S3, OSS answers a range that leaves the object with all of the object.
            if 0 <= start < end <= size:
                headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
                return 206, headers, found.content[start:end]
        return 200, headers, found.content

    head = get

    def list(self):
        query = self.query
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        after = (
            query.get("continuation-token") or query.get("marker") or query.get("start-after", "")
        )
        names = {}
        for key, found in self.server.objects.items():
            if key.startswith(prefix):
                end = key.find(delimiter, len(prefix)) if delimiter else -1
                names.update({key: found} if end < 0 else {key[: end + 1]: None})
        rest = sorted(name for name in names if name > after)
        page = rest[: int(query.get("max-keys", PAGE_SIZE))]
        encode = quote if query.get("encoding-type") == "url" else str
        content = elements(
            Name=BUCKET, Prefix=encode(prefix), KeyCount=len(page), MaxKeys=len(page)
        )
        content += elements(IsTruncated=str(page != rest).lower())
        if encode is quote:
            content += elements(EncodingType="url")
        if page != rest:
            content += elements(NextMarker=encode(page[-1]), NextContinuationToken=encode(page[-1]))
        for name in filter(names.get, page):
            owner = f"<Owner>{elements(ID=1, DisplayName=USER)}</Owner>"
            facts = elements(Key=encode(name), StorageClass="Standard", **names[name].facts())
            content += f"<Contents>{facts}{owner}</Contents>"
        for name in page:
            if not names[name]:
                content += f"<CommonPrefixes>{elements(Prefix=encode(name))}</CommonPrefixes>"
        return 200, {}, document("ListBucketResult", content)

    def put(self):
        if any(name in self.headers for name in CONDITIONS):
            raise Refusal(501, "NotImplemented")
        if source := self.headers["x-oss-copy-source"] or self.headers["x-amz-copy-source"]:
            key = unquote(source).lstrip("/").removeprefix(f"{BUCKET}/")
            copy = self.store(self.find(key).content)
            return 200, {}, document("CopyObjectResult", elements(**copy.facts()))
        if "uploadId" in self.query:
            self.server.uploads[self.query["uploadId"]][self.query["partNumber"]] = self.body
        else:
            self.store(self.body)
        return 200, {"ETag": etag(self.body)}, b""

    def post(self):
        names = elements(Bucket=BUCKET, Key=self.key)
        if "uploads" in self.query:
            upload = uuid.uuid4().hex
            self.server.uploads[upload] = {}
            content = names + elements(UploadId=upload)
            return 200, {}, document("InitiateMultipartUploadResult", content)
        asked = ElementTree.fromstring(self.body)
        if "delete" in self.query:
            keys = [own.text for own in asked.iterfind(".//{*}Key")]
            for key in keys:
                self.server.objects.pop(key, None)
            content = "".join(f"<Deleted>{elements(Key=key)}</Deleted>" for key in keys)
            return 200, {}, document("DeleteResult", content)
        uploaded = self.server.uploads.pop(self.query["uploadId"])
        parts = [uploaded[own.text] for own in asked.iterfind(".//{*}PartNumber")]
        if any(len(part) < 100 << 10 for part in parts[:-1]):
            raise Refusal(400, "EntityTooSmall")
        content = names + elements(ETag=etag(self.store(b"".join(parts)).content), Location="")
        return 200, {}, document("CompleteMultipartUploadResult", content)

    def delete(self):
        if "uploadId" in self.query:
            self.server.uploads.pop(self.query["uploadId"], None)
        else:
            self.server.objects.pop(self.key, None)
        return 204, {}, b""


@dataclass
class OssStore(Store):
    bucket: Bucket | None = None


@contextlib.contextmanager
def oss():
    with Bucket() as bucket:
        threading.Thread(target=bucket.serve_forever, daemon=True).start()
        options = {"accessKeyId": USER, "accessKeySecret": PASSWORD}
        options["endpoint"] = f"http://0.0.1:{bucket.server_port}"
        options = {f"fs.oss.{name}": value for name, value in options.items()}
        try:
            yield OssStore(f"oss://{BUCKET}", options, bucket=bucket)
        finally:
            bucket.shutdown()
