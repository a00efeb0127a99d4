use crate::harness::Dialogue;

pub fn streams() -> Vec<(u16, Dialogue)> {
    vec![(1883, mqtt()), (502, modbus()), (20_000, dnp3()), (44_818, enip())]
}

pub fn datagrams() -> Vec<(u16, Dialogue)> {
    vec![(20_000, dnp3()), (44_818, enip())]
}

fn mqtt() -> Dialogue {
    let packet = |first: u8, body: &[u8]| [&[first, body.len() as u8], body].concat();
    vec![
        packet(
            0x10,
            b"\0\x04MQTT\x05\xc6\0\x3c\x03\x21\0\x14\0\x01c\0\0\x01t\0\x01w\0\x01u\0\x01p",
        ),
        packet(0x20, b"\0\0\x07\x26\0\x01k\0\x01v"),
        packet(0x82, b"\0\x01\0\0\x01a\0\0\x01b\x01"),
        [packet(0x90, b"\0\x01\0\0\x01"), packet(0x34, b"\0\x01a\0\x02\x02\x0b\x05text")].concat(),
        packet(0x50, b"\0\x02"),
        packet(0x62, b"\0\x02"),
        [packet(0x70, b"\0\x02"), packet(0xa2, b"\0\x03\0\0\x01a"), packet(0xc0, b"")].concat(),
        [packet(0xb0, b"\0\x03\0\x11"), packet(0xe0, b"\x8b")].concat(),
    ]
}

fn modbus() -> Dialogue {
    let message = |pdu: &[u8]| [&[0, 1, 0, 0, 0, pdu.len() as u8 + 1, 10], pdu].concat();
    vec![
        [message(b"\x01\0\0\0\x09"), message(b"\x17\0\x03\0\x01\0\x01\0\x01\x02ab")].concat(),
        [message(b"\x17\x02cd"), message(b"\x01\x02\xff\x01")].concat(),
        [message(b"\x08\0\x01\0\0"), message(b"\x16\0\x04abcd"), message(b"\x2b\x0e\x01\0")]
            .concat(),
        [message(b"\x88\x01"), message(b"\x16\0\x04abce")].concat(),
    ]
}

fn dnp3() -> Dialogue {
    let with_crc = |block: &[u8]| {
        let crc = crc::Crc::<u16>::new(&crc::CRC_16_DNP).checksum(block);
        [block, &crc.to_le_bytes()].concat()
    };
    let frame = |control: u8, data: &[u8]| {
        let header = [5, 0x64, 5 + data.len() as u8, control, 1, 0, 2, 0];
        [&header[..]].into_iter().chain(data.chunks(16)).flat_map(with_crc).collect::<Vec<_>>()
    };
    vec![
        frame(0xc4, b"\xc0\xc1\x01\x3c\x02\x06\x1e\x01\x17\x02\x05\x09"),
        [
            frame(
                0x44,
                b"\x40\xc1\x81\x90\0\x01\x01\0\0\x09\xa5\x01\x20\x07\x28\x01\0\x07\0\x01abcd",
            ),
            b"\x05noise".to_vec(),
            frame(0x44, b"\x81123456\x46\x05\x5b\x01\x0c\0aaaabbbbtext"),
        ]
        .concat(),
    ]
}

fn enip() -> Dialogue {
    let message =
        |command: u8, data: &[u8]| [&[command, 0, data.len() as u8][..], &[0; 21], data].concat();
    let item = |kind: u8, data: &[u8]| [&[1, 0, kind, 0, data.len() as u8, 0], data].concat();
    let cip = |data: &[u8]| message(0x6f, &[vec![0; 6], item(0xb2, data)].concat());
    let identity = [&[1; 32][..], b"\x03plc\x03"].concat();
    vec![
        message(0x65, b"\x01\0\0\0"),
        message(0x65, b"\x01\0\0\0"),
        message(0x63, b""),
        message(0x63, &item(0x0c, &identity)),
        cip(b"\x0a\x02\x20\x02\x24\x01\x02\0\x06\0\x0c\0\x01\x02\x21\0\x01\x01\x4c\x02\x91\x01a\0"),
        cip(b"\x8a\0\x1e\0\x01\0\x04\0\x81\0\x01\x01\x06\x01"),
    ]
}
