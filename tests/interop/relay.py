"""Proxies on loopback that a test makes fail."""

import contextlib
import http.client
import select
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

# In place of a status: the connection ends before the request is passed on, or after that.
HANG_UP, LOSE_ANSWER = 0, -1


@contextlib.contextmanager
def relay(target):
    """Gives its `url`, a `fault` that gives a request's status or None to pass it on, and `amend`,
    which gives an answer's content and may change its headers."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status = fault = state.fault(self)
            headers, content = [("Content-Length", "0"), *state.fault_headers], b""
            if fault in (None, LOSE_ANSWER):
                server = http.client.HTTPConnection(target.split("//")[1])
                server.request(self.command, self.path, body, dict(self.headers))
                answer = server.getresponse()
                status, headers, content = answer.status, answer.getheaders(), answer.read()
                server.close()
                content = state.amend(headers, content)
                if self.command != "HEAD":
                    headers = [own for own in headers if own[0].lower() != "content-length"]
                    headers.append(("Content-Length", len(content)))
            if fault in (HANG_UP, LOSE_ANSWER):
                return
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        state = SimpleNamespace(url=url, fault=lambda _: None, fault_headers=[])
        state.amend = lambda _, content: content
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield state
        finally:
            server.shutdown()


@contextlib.contextmanager
def cutting_relay(port):
    """Passes any protocol on from its own `port`. After `countdown` messages in either direction,
    it ends the connection of the next."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
                ends = {self.request: far, far: self.request}
                while True:
                    sender = select.select(list(ends), [], [])[0][0]
                    message = sender.recv(1 << 20)
                    state.countdown -= bool(message)
                    if not message or state.countdown == -1:
                        return
                    ends[sender].sendall(message)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        state = SimpleNamespace(port=server.server_address[1], countdown=-1)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield state
        finally:
            server.shutdown()
