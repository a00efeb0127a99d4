"""Small captures, each with rules that must fire on it and rules that just miss. `test_probes.py` runs them.

Each module of this package lists its own in `PROBES`.
"""

import importlib
import pkgutil
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import synthetic
from synthetic import ACK, FIN, PSH, SYN

CLIENT, SERVER = "10.0.0.1", "192.0.2.1"


@dataclass
class Probe:
    # Frames, (seconds, frame) pairs, or the path of a capture or a case's folder in the shared data.
    traffic: Sequence | str
    # A protocol, or all of a header, such as "http any any => any any".
    header: str
    # The options of each rule, without a sid.
    hit: Sequence[str] = ()
    miss: Sequence[str] = ()
    # Whole rules that others depend on, with sids from 1000.
    also: Sequence[str] = ()
    # What lies beside the rules: text or bytes, by name.
    files: dict = field(default_factory=dict)
    # `{folder}` stands for where those files are.
    flags: Sequence[str] = ()
    # Why Suricata 8 answers otherwise, if it does.
    differs: str = ""
    # The link type of its frames.
    link: int = 1

    def rules(self):
        header = self.header if " " in self.header else f"{self.header} any any -> any any"
        own = [f"alert {header} ({options} sid:{sid};)" for sid, options in enumerate([*self.hit, *self.miss], 1)]
        return "".join(f"{rule}\n" for rule in [*own, *self.also])

    def lay_out(self, shared, folder):
        """Writes its files, and returns a scanner's flags but for the rules, which are `input.rules`."""
        folder.mkdir()
        for name, content in (self.files | {"input.rules": self.rules()}).items():
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if isinstance(self.traffic, str):
            path = shared / self.traffic
            capture = next(path.glob("input.pcap*")) if path.is_dir() else path
        else:
            timed = [item if isinstance(item, tuple) else (n / 1000, item) for n, item in enumerate(self.traffic)]
            capture = synthetic.write(folder / "input.pcap", timed, self.link)
        own = (flag.replace("{folder}", str(folder)) for flag in self.flags)
        return ["-r", capture, "-l", folder, "-k", "none", *own]


def modules():
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def of(module):
    return importlib.import_module(f"{__name__}.{module}").PROBES


def events(*names, keyword="app-layer-event"):
    return [f"{keyword}:{name};" for name in names]


def pairs(*rows):
    """Each row is options with a place for a value, a value that hits and one that misses."""
    return {
        "hit": [row.replace("@", hit) for row, hit, _ in rows],
        "miss": [row.replace("@", miss) for row, _, miss in rows],
    }


def faults(protocol, port, talks, differs=""):
    """A probe for each of a protocol's events, from the messages of a connection that raises it."""
    return [
        Probe(stream(port, *messages), protocol, events(f"{protocol}.{name}"), differs=differs)
        for name, messages in talks.items()
    ]


def stream(port, *messages, client=CLIENT):
    """A whole TCP connection. The messages alternate, the client's first; an empty one passes the turn."""
    frames, next_byte = [], [1000, 5000]

    def send(side, flags, payload=b""):
        ends = (client, SERVER, (40000, port)) if side == 0 else (SERVER, client, (port, 40000))
        acknowledged = next_byte[1 - side] if flags & ACK else 0
        frames.append(synthetic.tcp(*ends, flags, next_byte[side], acknowledged, payload))
        next_byte[side] += len(payload) + bool(flags & (SYN | FIN))

    send(0, SYN), send(1, SYN | ACK), send(0, ACK)
    for turn, message in enumerate(messages):
        for start in range(0, len(message), 1400):
            send(turn % 2, PSH | ACK, message[start : start + 1400])
            send(1 - turn % 2, ACK)
    send(0, FIN | ACK), send(1, FIN | ACK), send(0, ACK)
    return frames


def datagrams(port, *messages):
    """The same over UDP."""
    ends = [(CLIENT, SERVER, (40000, port)), (SERVER, CLIENT, (port, 40000))]
    sent = ((*ends[turn % 2], message) for turn, message in enumerate(messages) if message)
    return [synthetic.udp(source, target, message, ports) for source, target, ports, message in sent]


def near(value):
    """One byte longer, unless it is a digest: Suricata refuses those of another length."""
    return value[::-1] if re.fullmatch("[0-9a-f:]{32,}", value) else f"{value}0"


def buffers(traffic, header, values):
    """Each sticky buffer, in each spelling, must hold exactly its value."""
    pairs = [(name, value) for names, value in values.items() for name in names.split()]
    hit = [f'{name}; content:"{value}"; startswith; endswith;' for name, value in pairs]
    return Probe(traffic, header, hit, [f'{name}; content:"{near(value)}"; startswith;' for name, value in pairs])
