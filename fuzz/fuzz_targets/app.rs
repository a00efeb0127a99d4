//! Drives one flow's parser, and reads all that it offers. `PROTOCOL` names the one to explore:
//! an input that never reaches it is not kept.
//!
//! The input is the transport (0 TCP, 1 UDP, 2 TCP in midstream) and the server's port, and then
//! steps: a control byte, a two-byte length, and that many bytes. Bit 0 of the control byte is the
//! direction, bit 1 makes the bytes a gap, and bit 2 asks for a handoff.
#![no_main]

use std::hint::black_box;
use std::sync::LazyLock;

use libfuzzer_sys::{Corpus, fuzz_target};
use weir_app::{
    App, Buffer, Config, Context, Counters, Expectations, FieldId, FieldTest, Protocol, Scratch,
    Transaction, Transport, UriPart,
};
use weir_wire::{Direction, Time};

/// No few kilobytes may make a flow hold this much. A decompressor's window is the most of it.
const MAX_HEAP: usize = 64 << 20;

static WANTED: LazyLock<Protocol> = LazyLock::new(|| {
    let folder = std::env::var("PROTOCOL").expect("set PROTOCOL");
    let mut all = Protocol::ALL.iter().copied();
    all.find(|protocol| protocol.name().replace('-', "_") == folder).expect("a protocol's folder")
});

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let mut config = Config { wanted_frames: Protocol::ALL.into(), ..Config::default() };
    for body in [&mut config.request_body, &mut config.response_body, &mut config.file] {
        (body.limit.0, body.window.0, body.overlap.0) = (2048, 256, 32);
    }
    (config.max_head_size.0, config.max_transactions) = (2048, 4);
    config.whole_files.logged = true;
    config
});

/// Those of the protocol's tests that take a number, or nothing.
static TESTS: LazyLock<Vec<FieldTest>> = LazyLock::new(|| {
    let tests = FIELDS.iter().filter(|field| field.spec().shape.is_none());
    tests.filter_map(|field| ["1", ""].iter().find_map(|text| field.compile(text).ok())).collect()
});

static FIELDS: LazyLock<Vec<FieldId>> =
    LazyLock::new(|| FieldId::all().filter(|field| field.protocols().contains(&WANTED)).collect());

fuzz_target!(|data: &[u8]| -> Corpus {
    let [transport, high, low, steps @ ..] = data else { return Corpus::Reject };
    let transports = [Transport::Tcp, Transport::Udp, Transport::TcpMidstream];
    let transport = transports[usize::from(*transport) % transports.len()];
    let is_reached = run(transport, u16::from_be_bytes([*high, *low]), steps);
    if is_reached { Corpus::Keep } else { Corpus::Reject }
});

fn run(transport: Transport, port: u16, mut input: &[u8]) -> bool {
    let mut context = Context {
        config: &CONFIG,
        expectations: &mut Expectations::default(),
        counters: &mut Counters::default(),
        client: ([192, 0, 2, 1], 40_000).into(),
        server: ([192, 0, 2, 2], port).into(),
        time: Time(0),
    };
    let (mut app, mut scratch, mut is_reached) = (App::new(transport), Scratch::default(), false);
    while let [control, high, low, rest @ ..] = input {
        let length = u16::from_be_bytes([*high, *low]);
        let bytes;
        (bytes, input) = rest.split_at(rest.len().min(length.into()));
        let direction = Direction::BOTH[usize::from(control & 1)];
        if control & 2 == 0 {
            app.feed(direction, bytes, &mut context);
        } else {
            app.gap(direction, length.into(), &mut context);
        }
        if control & 4 != 0 {
            let state = postcard::to_stdvec(&app).expect("every state can be saved");
            app = postcard::from_bytes(&state).expect("every saved state can be restored");
            assert_eq!(app.drop_unreadable(), 0);
        }
        app.visit(direction, &mut scratch, read);
        assert!(app.heap_size() < MAX_HEAP);
        is_reached |= [app.protocol(), app.original_protocol()].contains(&Some(*WANTED));
    }
    for direction in Direction::BOTH {
        app.close(direction, &mut context);
        app.visit(direction, &mut scratch, read);
    }
    is_reached
}

fn read(transaction: &Transaction) {
    for &field in &*FIELDS {
        transaction.any_value(field, |value| black_box(value.bytes).is_empty());
    }
    TESTS.iter().for_each(|test| _ = black_box(test.holds(transaction, Time(0))));
    weir_eve::Json::write(&mut Vec::new(), |json| transaction.write_record(json));
    black_box((transaction.describe(), transaction.forwarded_for(), transaction.facts()));
    black_box(transaction.uri_part(Buffer::HttpUri, UriPart::Path));
}
