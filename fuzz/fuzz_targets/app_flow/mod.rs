//! Drives one flow's parser from fuzzer input, and reads all that it offers.
//!
//! The input is a series of steps: a control byte, a two-byte length, and that many bytes. Bit 0 of
//! the control byte is the direction, bit 1 makes the bytes a gap, and bit 2 asks for a handoff.

use std::hint::black_box;

use weir_app::{
    App, Buffer, Config, Context, Counters, Expectations, Scratch, Transaction, Transport, UriPart,
};
use weir_wire::{Direction, Time};

pub fn run(transport: Transport, port: u16, mut input: &[u8]) {
    let mut config = Config::default();
    for body in [&mut config.request_body, &mut config.response_body, &mut config.file] {
        (body.limit.0, body.window.0, body.overlap.0) = (2048, 256, 32);
    }
    (config.max_head_size.0, config.max_transactions) = (2048, 4);
    let mut context = Context {
        config: &config,
        expectations: &mut Expectations::default(),
        counters: &mut Counters::default(),
        client: ([192, 0, 2, 1], 40_000).into(),
        server: ([192, 0, 2, 2], port).into(),
        time: Time(0),
    };
    let (mut app, mut scratch) = (App::new(transport), Scratch::default());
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
        }
        app.visit(direction, &mut scratch, read);
        black_box(app.heap_size());
    }
    for direction in Direction::BOTH {
        app.close(direction, &mut context);
        app.visit(direction, &mut scratch, read);
    }
}

fn read(transaction: &Transaction) {
    for &buffer in Buffer::ALL {
        for index in 0..transaction.count(buffer) {
            black_box(transaction.buffer(buffer, index));
        }
    }
    for field in weir_app::FieldId::all() {
        transaction.any_value(field, |value| black_box(value.bytes).is_empty());
    }
    weir_eve::Json::write(&mut Vec::new(), |json| transaction.write_record(json));
    black_box(transaction.forwarded_for());
    black_box((transaction.facts(), transaction.eve()));
    black_box(transaction.uri_part(Buffer::HttpUri, UriPart::Path));
}
