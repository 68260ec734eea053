"""Servers on loopback, for what needs a real socket: timing, TLS, cut connections and exec."""

import base64
import contextlib
import hashlib
import json
import select
import socket
import ssl
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append(self)
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.server.respond(self)

    do_CONNECT = do_GET

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, **{"Content-Length": len(body)} | headers)
        self.wfile.write(body)

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Connection": "close"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def upgrade(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        headers = {"Sec-WebSocket-Accept": accept, "Sec-WebSocket-Protocol": "v4.channel.k8s.io"}
        self.begin(101, Upgrade="websocket", Connection="Upgrade", **headers)
        self.close_connection = True

    def send_frame(self, payload, opcode=2):
        size = len(payload)
        length = bytes([size]) if size < 126 else struct.pack("!BH", 126, size)
        self.wfile.write(bytes([0x80 | opcode]) + length + payload)

    def read_frame(self):
        """The opcode and payload of the client's next frame, or None at the end."""
        if not (head := self.rfile.read(2)):
            return None
        size = head[1] & 127
        if size >= 126:
            size = int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
        mask = self.rfile.read(4)
        return head[0] & 15, bytes(b ^ mask[i % 4] for i, b in enumerate(self.rfile.read(size)))

    def send_exit(self, code):
        causes = [{"reason": "ExitCode", "message": str(code)}]
        status = {"status": "Failure", "details": {"causes": causes}}
        self.send_frame(b"\x03" + json.dumps(status if code else {"status": "Success"}).encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, respond, certificate=None):
        super().__init__(("127.0.0.1", 0), Request)
        self.respond, self.requests, self.stopped = respond, [], threading.Event()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()


def tunnel(request):
    host, port = request.path.split(":")
    with socket.create_connection((host, int(port))) as far:
        request.begin()
        peers = {request.connection: far, far: request.connection}
        while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
            peers[ready].sendall(data)
