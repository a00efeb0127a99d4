"""A real Redis and librdkafka's mock Kafka cluster on loopback, which a test can stop and start."""

import json
import re
import signal
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress

from conftest import finish, free_port, need, wait_for


class Server:
    process = None

    def spawn(self, log, *argv):
        with log.open("ab") as output:
            self.process = subprocess.Popen([str(word) for word in argv], stdout=output, stderr=output)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Redis(Server):
    """`stop` shuts it down, and `start` brings it back with its data."""

    def __init__(self, folder, *flags, password=None):
        need("redis-server", "redis-cli")
        self.folder, self.port, self.password = folder, free_port(), password
        self.flags = [*flags, *(["--requirepass", password] if password else [])]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.settings = {"destination": "redis", "redis": {"url": self.url}}
        self.start()

    def start(self):
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder]
        self.spawn(self.folder / "redis.out", "redis-server", *place, *self.flags)
        wait_for(lambda: finish(self.client("ping")).stdout == "PONG\n", "Redis")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def client(self, *words):
        password = ["--no-auth-warning", "-a", self.password] if self.password else []
        return ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), *password, *words]

    def ask(self, *words):
        return json.loads(finish(self.client("--json", *words)).stdout)

    def records(self, key="suricata"):
        return [json.loads(text) for text in self.ask("lrange", key, 0, -1)]


class Kafka(Server):
    """It keeps its data in memory, so `stop` only freezes it."""

    def __init__(self, folder, brokers=2):
        need("kcat")
        log = folder / "kafka.out"
        self.spawn(log, "kcat", "-b", "127.0.0.1:1", "-X", f"test.mock.num.brokers={brokers}", "-C", "-t", "keep")
        self.brokers = wait_for(lambda: re.search(r"replaced with (\S+)", log.read_text()), "Kafka")[1]
        kafka = {"brokers": self.brokers.split(","), "properties": ["message.timeout.ms=2000"]}
        self.settings = {"destination": "kafka", "kafka": kafka}

    stop, start = Server.freeze, Server.thaw

    def messages(self, topic):
        """The partition, key and record of each."""
        done = finish(["kcat", "-b", self.brokers, "-C", "-e", "-q", "-t", topic, "-f", r"%p\t%k\t%s\n"])
        assert done.returncode == 0, done.stderr
        rows = (line.split("\t") for line in done.stdout.splitlines())
        return [(partition, key, json.loads(text)) for partition, key, text in rows]

    def records(self, topic="weir"):
        return [record for _, _, record in self.messages(topic)]


METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 3, 17, 18, 36


def read_frame(stream):
    (size,) = struct.unpack(">i", stream.read(4))
    return stream.read(size)


@contextmanager
def guarded(broker, cert, key, user, password):
    """The address of a proxy that adds what the mock `broker` lacks: TLS, and SASL PLAIN."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    host, port = broker.split(":")

    def converse(client, upstream):
        requests, replies, admitted = client.makefile("rb"), upstream.makefile("rb"), False
        while True:
            request = read_frame(requests)
            (kind, version), reply = struct.unpack_from(">hh", request), request[4:8]
            if kind == SASL_HANDSHAKE:
                reply += struct.pack(">hih5s", 0, 1, 5, b"PLAIN")
            elif kind == SASL_AUTHENTICATE:
                admitted = request.endswith(f"\0{user}\0{password}".encode())
                reply += struct.pack(">hh7si", 0 if admitted else 58, 7, b"unknown", 0)
            elif admitted or kind == API_VERSIONS:
                upstream.sendall(struct.pack(">i", len(request)) + request)
                reply = read_frame(replies)
            else:
                return
            if (kind, version) == (API_VERSIONS, 0):
                more = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
                reply = reply[:6] + struct.pack(">i", (len(reply) - 10) // 6 + 2) + reply[10:] + more
            elif kind == METADATA:
                reply = reply.replace(*(host.encode() + struct.pack(">i", int(it)) for it in (port, own_port)))
            client.sendall(struct.pack(">i", len(reply)) + reply)

    def serve(connection, *_):
        with (
            suppress(OSError, struct.error),
            tls.wrap_socket(connection, server_side=True) as client,
            socket.create_connection((host, int(port))) as upstream,
        ):
            converse(client, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as server:
        server.daemon_threads, own_port = True, server.server_address[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{own_port}"
        finally:
            server.shutdown()
