//! DCERPC over TCP, UDP and SMB pipes. A request with its response is a transaction.

mod channel;
mod exchange;
pub(crate) mod fields;
mod pdu;

use serde::{Deserialize, Serialize};

pub(crate) use self::channel::{Carrier, Channel, Exchanges};
pub(crate) use self::exchange::Exchange;
pub use self::exchange::{RpcFacts, RpcInterface};
pub(crate) use self::pdu::begins_stream;
use crate::Context;
use crate::descriptor::Descriptor;
use crate::ledger::Ledger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 9,
    name: "dcerpc",
    tcp_ports: Some(&[]),
    udp_ports: Some(&[]),
    probe,
    parser: ParserType::of::<Dcerpc>(2),
    fields: &fields::FIELDS,
    logger: Some(&Logger::<Exchange>::new("dcerpc", |exchange, _, json| exchange.log(false, json))),
    ..Descriptor::DEFAULT
};

fn probe(sample: &Sample) -> Fit {
    let fits = if sample.is_datagram { pdu::is_datagram } else { begins_stream };
    Fit::by_content(fits(sample.bytes, sample.direction))
}

#[derive(Debug, Deserialize, Serialize)]
struct Dcerpc {
    ledger: Ledger<Exchange>,
    channel: Channel,
    datagrams: bool,
}

impl Open for Dcerpc {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        let datagrams = opening.transport.has_datagrams();
        Self { ledger: Ledger::default(), channel: Channel::default(), datagrams }
    }
}

impl Parser for Dcerpc {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        let all = &mut Exchanges { ledger: &mut self.ledger, wrap: &|exchange| exchange };
        if self.datagrams {
            return self.channel.datagram(input, call, all);
        }
        self.channel.feed(input, call, all);
        if self.channel.is_between_pdus(call.direction) {
            call.message_ended();
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.close(call);
    }

    fn close(&mut self, call: &mut Call) {
        let all = &mut Exchanges { ledger: &mut self.ledger, wrap: &|exchange| exchange };
        self.channel.flush(call, all);
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.channel.heap_size()
    }
}
