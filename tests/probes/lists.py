import json
import socket
import struct
from base64 import b64encode
from hashlib import md5, sha256

import mmdb
import synthetic

from probes import CLIENT, SERVER, Probe, datagrams, stream


def query(*names):
    labels = (b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) for name in names)
    return struct.pack(">6H", 1, 0x100, len(names), 0, 0, 0) + b"".join(name + b"\0\0\1\0\1" for name in labels)


def strings(*values, score=""):
    return "".join(f"{b64encode(value.encode()).decode()}{score}\n" for value in values)


def udp6(source, target):
    addresses = b"".join(socket.inet_pton(socket.AF_INET6, address) for address in (source, target))
    header = bytes.fromhex("020000000001 020000000002 86dd") + struct.pack(">IHBB", 6 << 28, 8, 17, 64)
    return header + addresses + struct.pack(">4H", 40000, 7000, 8, 1)


NAME = "www.evil.example"
LOOKUP = datagrams(53, query(NAME))
REQUEST = stream(80, b"GET / HTTP/1.1\r\nHost: evil.example\r\n\r\n", b"HTTP/1.1 204 No Content\r\n\r\n")
IPV6 = [udp6("2001:db8::1", "2001:db9::2")]
FILES = {
    "names": strings("other.example", NAME),
    "near": strings("www.evil.exampl", "WWW.EVIL.EXAMPLE", "evil.example"),
    "domains": strings(".evil.example"),
    "scores": strings(NAME, score=",200"),
    "md5": md5(NAME.encode()).hexdigest() + "\n",
    "sha256": sha256(NAME.encode()).hexdigest() + "\n",
    "v4": f"{CLIENT}\n",
    "mixed": f"::ffff:{SERVER}\n2001:db8::1\n",
    "hosts.json": json.dumps({"a": {"b": [{"ioc": {"host": "evil.example"}, "other": "good.example"}]}}),
    "iprep-categories.txt": "1,CnC,Control\n2,Spam,Mail\n3,Tor,Exits\n",
    "iprep.list": f"10.0.0.0/8,1,10\n10.0.0.0/24,1,20\n{SERVER},2,1\n{SERVER},2,0\n2001:db8::/32,3,127\n",
}
JSON = "type string,load hosts.json,format json,array_key a.b,context_key ioc"
COUNTRIES = {"10.0.0.0/24": "US", "192.0.2.0/24": "DE", "198.51.100.0/24": None, "2001:db8::/32": "FR"}
NO_FLAG = "the judge takes no database"


def geoip(traffic, **rules):
    flags = ["--set", "rules.lists.geoip_database={folder}/countries.mmdb"]
    return Probe(
        traffic, "ip", files={"countries.mmdb": mmdb.database(COUNTRIES)}, flags=flags, differs=NO_FLAG, **rules
    )


PROBES = [
    Probe(
        LOOKUP,
        "dns",
        hit=[
            "dns.query; dataset:isset,names,type string,load names,memcap 10mb,hashsize 1024;",
            "dns.query; dataset:isnotset,near,type string,load near;",
            "dns.query; dataset:isset,domains,type string,load domains,match subdomain;",
            "dns.query; to_md5; dataset:isset,md5,type md5,load md5;",
            "dns.query; to_sha256; dataset:isset,sha256,type sha256,load sha256;",
            "dns.query; datarep:scores,>,199,type string,load scores;",
            "dns.query; datarep:scores,==,200,type string,load scores;",
            "dns.query; dataset:isnotset,md5;",
        ],
        miss=[
            "dns.query; dataset:isnotset,names;",
            "dns.query; dataset:isset,near,type string,match subdomain;",
            "dns.query; dataset:isset,domains;",
            "dns.query; dataset:isset,md5;",
            "dns.query; datarep:scores,>,200,type string,load scores;",
            "dns.query; datarep:scores,<,200,type string,load scores;",
            "dns.query; dotprefix; datarep:scores,<,300,type string,load scores;",
        ],
        files=FILES,
    ),
    Probe(
        LOOKUP,
        "dns",
        hit=[
            "dns.query; dataset:isnotset,seen,type string;",
            "dns.query; dataset:set,seen;",
            "dns.query; dataset:isset,seen;",
            "dns.query; dataset:unset,names,type string,load names;",
            "dns.query; dataset:isnotset,names;",
        ],
        miss=[
            "dns.query; dataset:set,seen;",
            "dns.query; dataset:isnotset,seen;",
            "dns.query; dataset:unset,names;",
            "dns.query; dataset:set,listed,type string,load names;",
            "dns.query; dotprefix; dataset:set,hashes,type md5;",
        ],
        files=FILES,
    ),
    Probe(
        REQUEST,
        "http",
        hit=[
            f"http.host; dataset:isset,hosts,{JSON},value_key ioc.host;",
            "http.host; bsize:12; ip.src; dataset:isset,v4,type ipv4,load v4;",
            "http.host; bsize:12; ip.dst; dataset:isset,mixed,type ip,load mixed;",
            "http.host; bsize:12; iprep:src,CnC,isset;",
        ],
        miss=[
            f"http.host; dataset:isset,others,{JSON},value_key other;",
            "http.host; bsize:12; ip.dst; dataset:isset,v4;",
            "http.host; bsize:12; iprep:dst,CnC,>,0;",
        ],
        files=FILES,
    ),
    Probe(
        LOOKUP,
        "ip",
        hit=[
            f"iprep:{test};"
            for test in ("src,CnC,=,20", "any,CnC,>=,20", "dst,Spam,<,1", "dst,Spam,isset", "dst,Spam,isnotset")
        ],
        miss=[
            f"iprep:{test};"
            for test in ("src,CnC,=,10", "both,CnC,>,1", "src,Spam,<,1", "both,CnC,isnotset", "src,Tor,isset")
        ],
        files=FILES,
    ),
    Probe(
        IPV6,
        "ip",
        hit=[
            "iprep:src,Tor,=,127;",
            "ip.src; dataset:isset,mixed,type ip,load mixed;",
            "ip.src; dataset:isnotset,v4,type ipv4,load v4;",
        ],
        miss=["iprep:dst,Tor,isset;", "ip.dst; dataset:isset,mixed;"],
        files=FILES,
    ),
    Probe(
        [*LOOKUP, *IPV6],
        "ip",
        miss=["iprep:dst,CnC,<,5;", "l3_proto:ipv6; ip.src; dataset:set,new,type ipv4;"],
        files=FILES,
        differs="it scores a listed host 0 in all other categories, and sets an IPv6 address as ipv4",
    ),
    geoip(
        LOOKUP,
        hit=["geoip:src,US;", "geoip:DE;", "geoip:both,US,DE;", "geoip:any,!US;", "geoip:both,!FR,CN;"],
        miss=["geoip:dst,US;", "geoip:both,US;", "geoip:src,!US;", "geoip:any,!US,DE;"],
    ),
    geoip([synthetic.udp("10.0.1.0", "198.51.100.1", b"")], miss=["geoip:any,US;", "geoip:any,!US;"]),
    geoip(IPV6, hit=["geoip:src,FR;"], miss=["geoip:dst,FR;"]),
]
