"""Keywords on the bytes of a payload or buffer, and transforms."""

import base64
import gzip
import hashlib
import zlib

from probes import Probe, datagrams, pairs, stream


def in_hex(data):
    return f"|{data.hex(' ')}|"


TEXT = datagrams(9, b"Hello \x00\x03abcXYZ 1234 Zm9vYmFy end")
WORD = b"a secret word"
PACKED = {name: base64.b64encode(pack(WORD)).decode() for name, pack in [("gz", gzip.compress), ("z", zlib.compress)]}
REQUEST = stream(
    80,
    (
        "GET /a%20b?id=42 HTTP/1.1\r\nHost: www.example.co.uk\r\nUser-Agent: A  b\tC\r\nAccept: x=Zm9v!YmFy\r\n"
        f"Accept-Encoding: {PACKED['gz']}\r\nAccept-Language: {PACKED['z']}\r\n\r\n"
    ).encode(),
    b"HTTP/1.1 204 No Content\r\nServer: s\r\n\r\n",
)
BER = datagrams(9, b"xx\x30\x0b\x04\x05hello\x03\x02\x19\xff")
LONG_REAL = datagrams(9, b"\x09\x82\x01\x01\x01" + b"1" * 256)

PROBES = [
    Probe(
        TEXT,
        "udp",
        **pairs(
            ('content:"@";', "abcX", "abcx"),
            ('content:!"@";', "abcx", "abcX"),
            ('content:"@"; nocase;', "ABCx", "ABDx"),
            ('content:"abc"; offset:@;', "8", "9"),
            ('content:"abc"; depth:@;', "11", "10"),
            ('content:"Hello"; content:"abc"; distance:@;', "3", "4"),
            ('content:"Hello"; content:"abc"; within:@;', "6", "5"),
            ('content:"@"; startswith;', "Hel", "ell"),
            ('content:"@"; endswith;', "end", "en"),
            ('content:"@"; rawbytes;', "XYZ", "XYY"),
            ('content:"Hello"; content:"@"; fast_pattern;', "XYZ", "XYY"),
            ('content:"@"; prefilter;', "XYZ", "XYY"),
            ('pkt_data; content:"@";', "XYZ", "XYY"),
            ('content:"abc"; pcre:"/^@/R";', "X.Z", "Y"),
            ('content:"Fy"; isdataat:@,relative;', "3", "5"),
            ("dsize:@;", "31<>33", "!31-33"),
            ("dsize:@;", "&0x30=0x20", "&0x30!=0x20"),
            ("dsize:@;", "<1kb", ">1kb"),
            ("byte_test:2,=,@,6;", "3", "4"),
            ('content:"Z "; byte_test:4,@,1234,0,relative,string,dec;', ">=", ">"),
            ('byte_jump:2,6; content:"@"; within:3;', "XYZ", "abc"),
            ('byte_extract:2,6,size; content:"@"; distance:size; within:3;', "XYZ", "abc"),
            ("byte_math:bytes 2,offset 6,oper +,rvalue @,result sum; byte_test:1,=,sum,0;", "69", "70"),
            ('content:"1234 "; base64_decode:relative; base64_data; content:"@";', "foobar", "foobaz"),
            ("entropy:offset 2,bytes 2,value @;", "0", ">0"),
            ("entropy:offset 8,bytes 4,value @;", ">= 2", "> 2"),
            ("entropy:value @;", "4-5", "!4-5"),
            ("entropy:bytes @,value <8;", "32", "33"),
        ),
    ),
    Probe(
        BER,
        "udp",
        **pairs(
            ("asn1:oversize_length @, absolute_offset 2;", "10", "11"),
            ('content:"xx"; asn1:oversize_length @, relative_offset 2;', "4", "5"),
            ("asn1:@, absolute_offset 2;", "bitstring_overflow", "double_overflow"),
        ),
    ),
    Probe(LONG_REAL, "udp", **pairs(("asn1:@;", "double_overflow", "bitstring_overflow"))),
    Probe(
        REQUEST,
        "http",
        **pairs(
            ("http.host; bsize:@;", "17", "!17"),
            ("flow:to_server; @; absent;", "http.referer", "http.accept"),
            ('@; absent:or_else; content:"zz";', "http.referer", "http.accept"),
            ('http.accept; absent:or_else; content:"@";', "x=", "y="),
            ("flow:to_client; @; absent;", "file.data", "http.server"),
            ('http.host; dotprefix; content:"@"; startswith;', ".www", "www"),
            ('http.host; domain; content:"@"; startswith;', "example.co.uk", "www."),
            ('http.host; tld; content:"@"; startswith;', "co.uk", "uk"),
            ('http.user_agent; strip_whitespace; content:"@";', "AbC", "AbD"),
            ('http.user_agent; compress_whitespace; content:"@";', "A b", "Ab"),
            ('http.user_agent; to_lowercase; content:"@";', "a  b", "a b"),
            ('http.user_agent; to_uppercase; content:"@";', "A  B", "A B"),
            ('http.header; header_lowercase; content:"@";', "user-agent: A", "user-agent: a"),
            ('http.header_names; strip_pseudo_headers; content:"@";', "Host", "Hose"),
            ('http.uri.raw; url_decode; content:"@";', "/a b", "%20"),
            ('http.host; xor:"20"; content:"@";', "WWW", "www"),
            ('http.uri; pcrexform:"id=(\\d+)"; content:"@"; startswith;', "42", "id"),
            ('http.accept; from_base64:offset 2; content:"@"; endswith;', "foo", "bar"),
            ('http.accept; from_base64:offset 2,mode @; content:"foobar";', "rfc2045", "strict"),
            ('http.accept; from_base64:offset 2,bytes @; content:"foo";', "4", "3"),
            ('http.accept_enc; from_base64; gunzip@; content:"word";', "", ":max-size 12"),
            ('http.accept_lang; from_base64; zlib_deflate@; content:"word";', "", ":max-size 12"),
            *(
                (
                    f'http.host; to_{name}; content:"@";',
                    *(in_hex(hashlib.new(name, host).digest()) for host in (b"www.example.co.uk", b"example.co.uk")),
                )
                for name in ("md5", "sha1", "sha256")
            ),
        ),
    ),
]
