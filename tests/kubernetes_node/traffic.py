"""Live traffic for a release, with a record of it for `weir scan`."""

import itertools
import math
import re
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import synthetic
from synthetic import ACK, PSH, SYN

from .images import run

PPS = 400
BURST = 20
MOST_PACKETS = 200_000
CONNECTIONS = 100
TICK = 2
# A tick alerts only where the state of its flow is whole, and every seventh only where the count is.
RULES = """
alert tcp any any -> any 7000 (flow:established; dsize:4; content:"OPEN"; flowbits:set,open; noalert; sid:1;)
alert tcp any any -> any 7000 (msg:"tick"; flow:established; dsize:4; content:"TICK"; flowbits:isset,open; sid:2;)
alert tcp any any -> any 7000 (msg:"every seventh tick"; flow:established; dsize:4; content:"TICK"; \
    threshold:type threshold, track by_dst, count 7, seconds 3600; sid:3;)
"""
TUNNELS = [(4789, bytes.fromhex("0800000000000100")), (6081, bytes.fromhex("0000655800000100"))]


def rules(weir, folder):
    """Ours and the demo's, whose windows are widened so that none ends between two clocks' stamps of a packet."""
    run(weir, "gen", "--demo-rules", folder / "demo.rules")
    return RULES + re.sub(r"\b(seconds|expire) \d+", r"\1 3600", (folder / "demo.rules").read_text())


def segments(flags, seq, payload=b""):
    for client in (f"10.9.0.{n + 1}" for n in range(CONNECTIONS)):
        ends = ("10.9.1.1", client, (7000, 40000)) if flags == SYN | ACK else (client, "10.9.1.1", (40000, 7000))
        yield synthetic.tcp(*ends, flags, seq, int(flags != SYN), payload)


def frames_of(capture):
    with capture.open("rb") as file:
        file.read(24)
        while header := file.read(16):
            yield file.read(struct.unpack("<IIII", header)[2])


def mirror(node, address):
    """Sends a frame in VXLAN or Geneve by turns, and returns how many packets that makes at an MTU of 1500."""
    with node.network():
        port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    tunnels = itertools.cycle(TUNNELS)

    def send(frame):
        number, header = next(tunnels)
        return math.ceil((8 + port.sendto(header + frame, (address, number))) / 1480)

    return send


def tap(node):
    """The same for the cable whose other end is the node's interface `tap`."""
    with node.network():
        port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    port.bind(("wire", 0))
    return lambda frame: min(port.send(frame), 1)


class Traffic:
    """Rounds of the demo's incidents, amid connections that stay open throughout."""

    def __init__(self, weir, folder, send):
        self.weir, self.folder, self.send_one = weir, folder, send
        self.record, self.packets, self.rounds, self.ticks = [], 0, 0, 0
        for segment in (SYN, 0), (SYN | ACK, 0), (ACK, 1), (PSH | ACK, 1, b"OPEN"):
            self.send(segments(*segment))

    def send(self, frames):
        for frame in frames:
            assert self.packets < MOST_PACKETS
            self.record.append((time.time() - synthetic.EPOCH, frame))
            self.packets += self.send_one(frame)
            if len(self.record) % BURST == 0:
                time.sleep(BURST / PPS)

    def round(self):
        self.rounds += 1
        capture = self.folder / "round.pcap"
        run(self.weir, "gen", "--demo=1", "--flows=20", f"--seed={self.rounds}", "--output", capture)
        frames = list(frames_of(capture))
        for start in range(0, len(frames), 4 * CONNECTIONS):
            self.send(frames[start : start + 4 * CONNECTIONS])
            self.send(segments(PSH | ACK, 5 + 4 * self.ticks, b"TICK"))
            self.ticks += 1

    @contextmanager
    def flowing(self):
        """Traffic flows before, during and after the body."""
        stop = threading.Event()

        def flow():
            while not stop.is_set():
                self.round()
            self.round()

        with ThreadPoolExecutor() as pool:
            sender = pool.submit(flow)
            try:
                yield
            finally:
                stop.set()
            sender.result()

    def capture(self):
        return synthetic.write(self.folder / "sent.pcap", self.record)
