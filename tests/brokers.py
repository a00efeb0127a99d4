"""A real Redis and librdkafka's mock Kafka cluster on loopback, which a test can stop and start."""

import json
import re
import signal
import subprocess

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

    def __init__(self, folder):
        need("kcat")
        log = folder / "kafka.out"
        self.spawn(log, "kcat", "-b", "127.0.0.1:1", "-X", "test.mock.num.brokers=2", "-C", "-t", "keep")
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
