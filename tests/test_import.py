"""`weir config import`, judged by Suricata 8 under the config that was imported."""

import base64
import re
import struct
from pathlib import Path

import pytest
import synthetic
import yaml
from conftest import Run, finish, need
from probes import CLIENT, SERVER, datagrams, stream

HEAD = "%YAML 1.1\n---\n"
HTTP = "app-layer.protocols.http.libhtp.default-config"
# By sid: a rule, and how often it alerts under the stock config and under the changed one.
RULES = {
    1: ('udp $HOME_NET any -> any 7001 (content:"home";', 0, 1),
    2: ('http any any -> any 8002 (http.request_body; content:"late";', 1, 0),
    3: ('http any 8003 -> any any (file.data; content:"later";', 0, 1),
    4: ("ntp any any -> any 1123 (dsize:48;", 0, 1),
    5: ('udp any any -> any 7005 (content:"noise"; classtype:misc-activity;', 3, 1),
    6: ('tcp any any -> any 8006 (flow:established; content:"midstream";', 0, 1),
    7: ('udp any any -> any 7007 (content:"again"; flowbits:isset,first;', 0, 1),
    8: ('udp any any -> any 7008 (content:"tunnelled"; depth:9;', 0, 1),
    9: ("udp any any -> any 7009 (iprep:src,Bad,>,50;", 0, 1),
    10: ("dns any any -> any 53 (dns.query; dataset:isset,names;", 0, 1),
    11: ('udp any any -> any 7011 (content:"again"; flowbits:isset,first;', 0, 1),
    12: ('udp any any -> any 7012 (content:"filtered";', 1, 0),
    13: ("tcp any any -> any 22 (flow:to_server; app-layer-protocol:ssh; dsize:>50;", 1, 0),
    14: ('udp any any -> any 7014 (content:"suppressed";', 1, 0),
}
SETTER = 'alert udp any any -> any any (content:"first"; flowbits:set,first; flowbits:noalert; sid:100;)\n'
FILES = {
    "site.rules": SETTER + "".join(f"alert {rule} sid:{sid};)\n" for sid, (rule, *_) in RULES.items()),
    "threshold.config": "threshold gen_id 1, sig_id 5, type limit, track by_src, count 1, seconds 60\n"
    "suppress gen_id 1, sig_id 14\n",
    "classes.config": "config classification: misc-activity,Worth a look,1\n",
    "categories.txt": "1,Bad,known bad\n",
    "reputation.list": f"{CLIENT},1,90\n",
    "names.txt": base64.b64encode(b"listed.example").decode() + "\n",
    "limits.yaml": f"{HEAD}{HTTP}.request-body-limit: 2kb\n{HTTP}.response-body-limit: 0\nstream.reassembly.depth: 0\n",
    "eve.yaml": f"""{HEAD}
enabled: yes
filetype: regular
filename: eve.json
types:
  - alert: {{payload-printable: yes}}
  - dns
  - http: {{extended: yes, custom: [Accept]}}
  - flow: {{enabled: no}}
""",
    "suricata.yaml": f"""{HEAD}
include: [STOCK, limits.yaml]
vars.address-groups.HOME_NET: "[10.0.0.0/8,198.51.100.0/24]"
vars.port-groups.VXLAN_PORTS: "[4789,4801]"
default-rule-path: FOLDER
rule-files: ["s*.rules", absent.rules]
threshold-file: FOLDER/threshold.config
classification-file: FOLDER/classes.config
reputation-categories-file: FOLDER/categories.txt
default-reputation-path: FOLDER
reputation-files: [reputation.list]
datasets.names: {{type: string, load: FOLDER/names.txt}}
sensor-name: gate
bpf-filter: not port 7012
stream.midstream: true
vlan.use-for-tracking: false
flow-timeouts.udp.new: 120
app-layer.protocols.ntp.udp.detection-ports.dp: 123, 1123
app-layer.protocols.ssh.enabled: no
detect.profile: high
stream.async-oneside: true
outputs:
  - fast: {{enabled: no}}
  - eve-log: !include eve.yaml
  - alert-debug: {{enabled: yes, filename: debug.log}}
""",
}


def query(name):
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    return struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1"


def traffic():
    def udp(port, payload, source=CLIENT):
        return synthetic.udp(source, SERVER, payload, (40000, port))

    def tagged(vlan, frame):
        return frame[:12] + struct.pack(">HH", 0x8100, vlan) + frame[12:]

    def with_body(start, body):
        return b"%s\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s" % (start, len(body), body)

    ok, get = b"HTTP/1.1 200 OK", b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
    frames = [udp(7001, b"home", "198.51.100.7"), *[udp(7005, b"noise")] * 3, udp(7007, b"first")]
    frames += stream(8002, with_body(b"POST / HTTP/1.1", b"x" * 9000 + b"late"), with_body(ok, b""))
    frames += stream(8003, get, with_body(ok, b"x" * 1_100_000 + b"later"))
    frames += stream(8006, b"midstream", b"yes")[3:]
    frames += stream(22, b"SSH-2.0-a\r\n", b"SSH-2.0-b\r\n", b"\0\0\0\x3c\4\2" + bytes(58))
    frames += datagrams(1123, b"\x23" + bytes(47)) + datagrams(53, query(b"listed.example"))
    frames += [udp(4801, b"\x08\0\0\0\0\0\1\0" + udp(7008, b"tunnelled")), udp(7009, b"bad")]
    frames += [tagged(1, udp(7011, b"first")), tagged(2, udp(7011, b"again"))]
    frames += [udp(7012, b"filtered"), udp(7014, b"suppressed")]
    return [*((index / 1000, frame) for index, frame in enumerate(frames)), (90, udp(7007, b"again"))]


@pytest.fixture(scope="module")
def stock():
    need("suricata8")
    settings = finish(["suricata8", "--dump-config"]).stdout
    return Path(re.search("^classification-file = (.*)", settings, re.MULTILINE)[1]).with_name("suricata.yaml")


@pytest.fixture(scope="module")
def site(stock, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name, text in FILES.items():
        (folder / name).write_text(text.replace("STOCK", str(stock)).replace("FOLDER", str(folder)))
    synthetic.write(folder / "traffic.pcap", traffic())
    return folder


def imported(weir, source, target):
    """The settings, and the keys of those that were left behind."""
    done = finish([weir, "config", "import", source])
    assert done.returncode == 0, done.stderr
    target.write_text(done.stdout)
    assert finish([weir, "config", "-c", target]).returncode == 0
    named = re.findall(r"not carried over: (\S+?):? ", done.stderr)
    assert named == re.findall(r"# not carried over: (\S+?):? ", done.stdout)
    return yaml.safe_load(done.stdout), named


def in_both(weir, inspect, config, site, logs, *flags):
    _, named = imported(weir, config, logs / "weir.yaml")
    flags = ["-r", site / "traffic.pcap", *flags]
    quick = ["detect.sgh-mpm-caching=no", "unix-command.enabled=no", "mpm-algo=ac"]
    done = finish(["suricata8", "-c", config, "--runmode=single", "-l", logs, *flags, *(f"--set={it}" for it in quick)])
    assert done.returncode == 0, done.stderr
    return inspect("scan", "-c", logs / "weir.yaml", *flags), Run(0, "", "", logs), named


def expected(column):
    return {sid: row[column] for sid, row in RULES.items() if row[column]}


def test_the_stock_config_gives_suricatas_alerts_and_leaves_nothing_behind(weir, inspect, stock, site, tmp_path):
    ours, theirs, named = in_both(weir, inspect, stock, site, tmp_path, "-S", site / "site.rules")
    assert theirs.sids == expected(1)
    assert (ours.sids, named) == (theirs.sids, [])
    assert {"dns", "http", "flow", "fileinfo"} <= {event["event_type"] for event in ours.events}
    assert "warning" not in finish([weir, "rules", "check", site / "site.rules", "--suricata-yaml", stock]).stderr


def test_a_changed_config_gives_suricatas_alerts_and_names_the_rest(weir, inspect, site, tmp_path):
    ours, theirs, named = in_both(weir, inspect, site / "suricata.yaml", site, tmp_path)
    assert theirs.sids == expected(2)

    def outputs(run):
        alerts = {(it["alert"]["signature_id"], it["alert"]["severity"], it["host"]) for it in run.alerts}
        payloads = [it["payload_printable"] for it in run.alerts if it["alert"]["signature_id"] == 1]
        return run.sids, alerts, payloads, {it["event_type"] for it in run.events}, (run.logs / "fast.log").exists()

    assert outputs(ours) == outputs(theirs)
    left = [
        "outputs.eve-log.types.http.custom",
        "outputs.alert-debug.enabled",
        "stream.async-oneside",
        "detect.profile",
    ]
    assert named == left

    flags = ["--suricata-yaml", site / "suricata.yaml", "--classification", site / "classes.config"]
    warnings = finish([weir, "rules", "check", site / "site.rules", *flags]).stderr
    assert all(key in warnings for key in [*left, "threshold-file", f"{HTTP}.request-body-limit"])
    assert "classification-file" not in warnings


def eve(**options):
    return {"eve-log": {"enabled": True, **options}}


@pytest.mark.parametrize(
    ("theirs", "ours", "named"),
    [
        (
            {
                "af-packet": [
                    {"interface": "eno1", "threads": 4, "copy-mode": "ips"},
                    {"interface": "eno2.7"},
                    {"interface": "default", "threads": 2, "bpf-filter": "not port 22", "disable-promisc": True},
                ],
                "pcap": [{"interface": "wlan0"}],
            },
            "{balancer: {input: {interfaces: [eno1, eno2.7]}}, capture: {filter: not port 22, promiscuous: false},"
            " sensor: {threads: 6}}",
            ["af-packet[eno1].copy-mode", "pcap[wlan0].interface"],
        ),
        (
            {"af-packet": [{"interface": "a", "bpf-filter": "tcp"}, {"interface": "b"}]},
            "{balancer: {input: {interfaces: [a, b]}}}",
            ["af-packet[a].bpf-filter"],
        ),
        (
            {"threading": {"set-cpu-affinity": True, "cpu-affinity": [{"worker-cpu-set": {"cpu": ["2-4", 7]}}]}},
            "{sensor: {cpus: [2, 3, 4, 7]}}",
            [],
        ),
        (
            {
                "stream": {"memcap": "3gb", "reassembly": {"depth": "1.5mb", "toserver_chunk_size": "big"}},
                "flow": {"memcap": "512 MiB", "rate-tracking": {"bytes": "10 MiB", "interval": 5}},
                "host-os-policy": {"linux": ["10.1.0.0/16", "::1"], "vista": ["10.2.0.1"], "irix": ["10.3.0.0/16"]},
            },
            "{flow: {depth: 1536KiB, overlap: {networks: {10.1.0.0/16: linux, '::1/128': linux,"
            " 10.2.0.1/32: windows}}}, memory: {limit: 3584MiB},"
            " engine: {elephant: {bytes: 10MiB, interval: 5s}}}",
            ["stream.reassembly.toserver-chunk-size", "host-os-policy.irix"],
        ),
        (
            {
                "app-layer.protocols": {
                    "tls": {"detection-ports": {"dp": "[443,8443:8444]"}},
                    "smb": {"detection-ports": {"dp": "any"}},
                    "modbus": {"enabled": False, "stream-depth": 5},
                    "ssh": {"enabled": "detection-only"},
                    "nfs": {"max-tx": 2048},
                    "ftp": {"max-tx": 64},
                },
                "geoip-database": "/dev/null",
            },
            "{app: {protocols: {tls: {tcp_ports: [443, 8443, 8444]}, modbus: {enabled: false}},"
            " max_transactions: 2048}, rules: {lists: {geoip_database: /dev/null}}}",
            [f"app-layer.protocols.{key}" for key in ("smb.detection-ports.dp", "ssh.enabled", "ftp.max-tx")],
        ),
        (
            {
                "outputs": [
                    eve(filetype="syslog", facility="local3", types=["alert", "tls"]),
                    eve(filetype="redis", redis={"server": "queue", "mode": "channel"}, types=["dns", "netflow"]),
                    eve(filename="flows.json", types=["flow"]),
                ]
            },
            "{outputs: {syslog: {url: 'unix:///dev/log', format: eve, facility: local3}, append: true,"
            " fast: {enabled: false}}, logs: {types: [dns], destination: redis,"
            " redis: {url: 'redis://queue:6379', mode: channel}}}",
            [
                "outputs.eve-log.types.tls",
                "outputs.eve-log[2].types.netflow",
                "outputs.eve-log[3].filename",
                "outputs.eve-log[3].types.flow",
            ],
        ),
    ],
    ids=["interfaces", "filters", "cores", "limits", "protocols", "outputs"],
)
def test_each_setting_is_carried_over_or_named(weir, tmp_path, theirs, ours, named):
    (tmp_path / "suricata.yaml").write_text(HEAD + yaml.safe_dump(theirs, sort_keys=False))
    assert imported(weir, tmp_path / "suricata.yaml", tmp_path / "weir.yaml") == (yaml.safe_load(ours), named)


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("config -c", "vars:\n  address-groups:\n    HOME_NET: any\n", "convert it with `weir config import"),
        ("config import", "stream: {midstream: yes}\ninclude: absent.yaml\n", "absent.yaml: No such file"),
        ("config import", "stream:\n  midstream: [yes\n", "line 4"),
        ("config import", "stream:\n\tmidstream: yes\n", "line 4: YAML is indented with spaces"),
        ("config import", "memory: {limit: 1GiB}\n", "has none of Suricata's settings"),
    ],
)
def test_a_wrong_file_fails_with_its_cause(weir, tmp_path, command, text, message):
    (tmp_path / "suricata.yaml").write_text(HEAD + text)
    done = finish([weir, *command.split(), tmp_path / "suricata.yaml"])
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr, done.stderr
