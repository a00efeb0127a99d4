//! Kerberos, LDAP, RDP, NFS, SNMP and IKE.

use super::{counting, der, tls};
use crate::harness::Dialogue;

pub fn streams() -> Vec<(u16, Dialogue)> {
    let marked = |flag: u32, dialogue: Dialogue| {
        let mark = |message: Vec<u8>| [words(&[flag | message.len() as u32]), message].concat();
        dialogue.into_iter().map(mark).collect::<Dialogue>()
    };
    vec![
        (88, marked(0, kerberos())),
        (389, [ldap(), start_tls(), tls()].concat()),
        (389, [start_tls(), tls()].concat()),
        (3389, [rdp_negotiation(1), tls()].concat()),
        (3389, [rdp_negotiation(0), rdp_connection()].concat()),
        (2049, [marked(1 << 31, nfs3()), marked(1 << 31, nfs4())].concat()),
    ]
}

pub fn datagrams() -> Vec<(u16, Dialogue)> {
    vec![(88, kerberos()), (389, ldap()), (2049, nfs3()), (161, snmp()), (500, ike())]
}

fn integer(value: u8) -> Vec<u8> {
    der(2, &[&[value]])
}

fn text(value: &str) -> Vec<u8> {
    der(4, &[value.as_bytes()])
}

fn numbered(fields: &[(u8, &[u8])]) -> Vec<u8> {
    let fields = fields.iter().flat_map(|&(number, value)| der(0xa0 + number, &[value]));
    der(0x30, &[&fields.collect::<Vec<_>>()])
}

pub fn kerberos() -> Dialogue {
    let realm = der(0x1b, &[b"EXAMPLE.NET"]);
    let name = |name: &str| numbered(&[(1, &der(0x30, &[&der(0x1b, &[name.as_bytes()])]))]);
    let body = numbered(&[(1, &name("jürgen")), (2, &realm), (3, &name("krbtgt"))]);
    let request = der(0x6a, &[&numbered(&[(1, &integer(5)), (4, &body)])]);
    let error = der(0x7e, &[&numbered(&[(6, &integer(25)), (10, &name("krbtgt"))])]);
    let sealed = numbered(&[(0, &integer(23))]);
    let ticket = der(0x61, &[&numbered(&[(1, &realm), (2, &name("krbtgt")), (3, &sealed)])]);
    let reply = numbered(&[(3, &realm), (4, &name("jürgen")), (5, &ticket), (6, &sealed)]);
    vec![request.clone(), error, request, der(0x6b, &[&reply])]
}

fn ldap_message(id: u8, tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    der(0x30, &[&integer(id), &der(tag, parts)])
}

fn ldap_success(id: u8, tag: u8) -> Vec<u8> {
    ldap_message(id, tag, &[&der(10, &[&[0]]), &text(""), &text("done")])
}

fn ldap() -> Dialogue {
    let limits = [der(10, &[&[2]]), der(10, &[&[0]]), integer(0), integer(0), der(1, &[&[0]])];
    let filter = der(0xa2, &[&der(0xa3, &[&text("cn"), &text("bob")])]);
    let mail = der(0x30, &[&text("mail"), &der(0x31, &[&text("alice@example.net")])]);
    let entry = ldap_message(2, 0x64, &[&text("cn=alice"), &der(0x30, &[&mail])]);
    vec![
        ldap_message(1, 0x60, &[&integer(3), &text("cn=admin"), &der(0x80, &[b"secret"])]),
        ldap_success(1, 0x61),
        ldap_message(
            2,
            0x63,
            &[&text("dc=net"), &limits.concat(), &filter, &der(0x30, &[&text("mail")])],
        ),
        [entry.repeat(2), ldap_success(2, 0x65)].concat(),
    ]
}

fn start_tls() -> Dialogue {
    vec![ldap_message(3, 0x77, &[&der(0x80, &[b"1.3.6.1.4.1.1466.20037"])]), ldap_success(3, 0x78)]
}

fn tpkt(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[3, 0][..], &(body.len() as u16 + 4).to_be_bytes(), &body].concat()
}

pub fn rdp_negotiation(protocol: u8) -> Dialogue {
    vec![
        tpkt(&[b"\x26\xe0\0\0\0\0\0Cookie: mstshash=alice\r\n", &[1, 0, 8, 0, 3, 0, 0, 0]]),
        tpkt(&[b"\x0e\xd0\0\0\0\0\0", &[2, 1, 8, 0, protocol, 0, 0, 0]]),
    ]
}

fn rdp_connection() -> Dialogue {
    let core = [&b"\x01\xc0\xea\0\x04\0\x08\0"[..], &counting(226)].concat();
    let network = b"\x03\xc0\x14\0\x01\0\0\0cliprdr\0\0\0\0\0";
    let initial = der(0x65, &[&der(4, &[b"Duca\x80\xfe", &core, network])]);
    vec![tpkt(&[b"\x02\xf0\x80\x7f", &initial]), tpkt(&[b"\x02\xf0\x80\x7f\x66\0"])]
}

pub fn words(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}

pub fn opaque(bytes: &[u8]) -> Vec<u8> {
    let mut padded = [&words(&[bytes.len() as u32]), bytes].concat();
    padded.resize(padded.len().next_multiple_of(4), 0);
    padded
}

/// A call with its reply.
pub fn rpc(
    [xid, version, procedure]: [u32; 3],
    arguments: &[&[u8]],
    results: &[&[u8]],
) -> Dialogue {
    let unix = opaque(&[words(&[0]), opaque(b"laptop"), words(&[1000, 100, 0])].concat());
    let head = words(&[xid, 0, 2, 100_003, version, procedure, 1]);
    vec![
        [head, unix, words(&[0, 0]), arguments.concat()].concat(),
        [words(&[xid, 1, 0, 0, 0, 0, 0]), results.concat()].concat(),
    ]
}

pub fn nfs3() -> Dialogue {
    let (folder, file) = (opaque(b"folder"), opaque(b"file"));
    let read = |xid, offset, is_last, data: &[u8]| {
        let results = [words(&[0, data.len() as u32, is_last]), opaque(data)].concat();
        rpc([xid, 3, 6], &[&file, &words(&[0, offset, 6])], &[&results])
    };
    [
        rpc([1, 3, 3], &[&folder, &opaque(b"tool.exe")], &[&file]),
        read(2, 6, 1, b"second"),
        read(3, 0, 0, b"first "),
        rpc([4, 3, 7], &[&file, &words(&[0, 0, 7, 0]), &opaque(b"written")], &[]),
        rpc([5, 3, 21], &[&file, &words(&[0, 0, 0])], &[]),
        rpc([6, 3, 14], &[&folder, &opaque(b"tool.exe"), &folder, &opaque(b"old")], &[]),
    ]
    .concat()
}

pub fn nfs4() -> Dialogue {
    let (head, state, file) = (|count| words(&[0, 0, count]), [0; 16], opaque(b"file 4"));
    let open = [words(&[18, 0, 2, 0, 0, 0]), opaque(b"owner"), words(&[0, 0]), opaque(b"new.txt")];
    let opened = [&words(&[0, 3, 24, 0, 18, 0])[..], &state, &words(&[0; 8]), &words(&[10, 0])];
    let write = [&words(&[38])[..], &state, &words(&[0, 0, 0]), &opaque(b"version 4")].concat();
    let written = words(&[0, 3, 22, 0, 38, 0, 9, 0, 0, 0, 4, 0, 0, 0, 0, 0]);
    [
        rpc(
            [7, 4, 1],
            &[&head(3), &words(&[24]), &open.concat(), &words(&[10])],
            &[&opened.concat(), &file],
        ),
        rpc(
            [8, 4, 1],
            &[&head(3), &words(&[22]), &file, &write, &words(&[4, 0]), &state],
            &[&written],
        ),
    ]
    .concat()
}

fn snmp() -> Dialogue {
    let variables = der(0x30, &[&der(0x30, &[&der(6, &[b"\x2b\x06\x01\x02\x01"]), &[5, 0]])]);
    let pdu = |tag| der(tag, &[&integer(0xf0), &integer(0), &integer(0), &variables]);
    let header = der(0x30, &[&integer(1), &integer(99), &text("\x04"), &integer(3)]);
    let user = [text(""), integer(0), integer(0), text("admin"), text(""), text("")].concat();
    let scoped = der(0x30, &[&text(""), &text(""), &pdu(0xa3)]);
    vec![
        der(0x30, &[&integer(1), &text("public"), &pdu(0xa0)]),
        der(0x30, &[&integer(1), &text("public"), &pdu(0xa2)]),
        der(0x30, &[&integer(3), &header, &der(4, &[&der(0x30, &[&user])]), &scoped]),
    ]
}

fn ike() -> Dialogue {
    let payload = |next: u8, parts: &[&[u8]]| {
        let body = parts.concat();
        [&[next, 0][..], &(body.len() as u16 + 4).to_be_bytes(), &body].concat()
    };
    let message = |middle: [u8; 4], body: Vec<u8>| {
        [&[7; 16][..], &middle, &words(&[0, body.len() as u32 + 28]), &body].concat()
    };
    let transform = payload(0, &[b"\x01\x01\0\0\x80\x01\0\x07\0\x0c\0\x04\0\x01\x51\x80"]);
    let association = payload(4, &[&words(&[1, 1]), &payload(0, &[&[1, 1, 0, 1], &transform])]);
    let keys = [payload(10, &[b"key"]), payload(13, &[b"nonce"]), payload(0, &[b"vendor"])];
    let v1 = message([1, 0x10, 4, 0], [association, keys.concat()].concat());
    let proposal =
        payload(0, &[&[1, 1, 0, 2], &payload(3, &[&[1, 0, 0, 3]]), &payload(0, &[&[4, 0, 0, 2]])]);
    let v2 = message(
        [33, 0x20, 34, 0],
        [payload(41, &[&proposal]), payload(0, &[&[0, 0, 0, 14]])].concat(),
    );
    vec![v1.clone(), v1, v2.clone(), v2]
}
