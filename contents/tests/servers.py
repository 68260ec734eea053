"""Servers on loopback, for what needs a real socket: timing, TLS, cut connections and exec."""

import contextlib
import json
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import wsproto
from wsproto.events import AcceptConnection, BytesMessage


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append(self)
        self.close_connection = True
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.suppress(OSError):
            self.server.respond(self)

    do_CONNECT = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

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
        self.websocket, self.sending = (
            wsproto.WSConnection(wsproto.ConnectionType.SERVER),
            threading.Lock(),
        )
        headers = [(name.lower().encode(), value.encode()) for name, value in self.headers.items()]
        self.websocket.initiate_upgrade_connection(headers, self.path)
        next(self.websocket.events())
        self.send_event(AcceptConnection("v4.channel.k8s.io"))

    def send_event(self, event):
        with self.sending:
            self.wfile.write(self.websocket.send(event))

    def send_frame(self, payload):
        self.send_event(BytesMessage(payload))

    def events(self):
        while data := self.rfile.read1(65536):
            self.websocket.receive_data(data)
            yield from self.websocket.events()

    def input(self):
        """What the client sends to stdin, piece by piece."""
        message = b""
        for event in self.events():
            if isinstance(event, BytesMessage):
                message += event.data
                if event.message_finished:
                    yield message[1:]
                    message = b""

    def send_exit(self, code):
        causes = [{"reason": "ExitCode", "message": str(code)}]
        status = {"status": "Failure", "details": {"causes": causes}}
        self.send_frame(b"\x03" + json.dumps(status if code else {"status": "Success"}).encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, respond, certificate=None, client_ca=None):
        super().__init__(("127.0.0.1", 0), Request)
        self.respond, self.requests, self.stopped = respond, [], threading.Event()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            if client_ca:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(client_ca)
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
        carry(request.connection, far)


def carry(near, far):
    peers = {near: far, far: near}
    while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
        peers[ready].sendall(data)
