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
use crate::descriptor::Descriptor;
use crate::ledger::FramedLedger;
use crate::logger::Logger;
use crate::parser::{Call, Open, Opening, Parser, ParserType, ledger_accessors};
use crate::recognise::{Fit, Sample};
use crate::{Context, Protocol};

pub(super) static DESCRIPTOR: Descriptor = Descriptor {
    id: 9,
    name: "dcerpc",
    tcp_ports: Some(&[]),
    udp_ports: Some(&[]),
    probe,
    parser: ParserType::of::<Dcerpc>(3),
    fields: &(fields::FIELDS, fields::FRAMES),
    logger: Some(&Logger::<Exchange>::new("dcerpc", |exchange, _, json| exchange.log(false, json))),
    ..Descriptor::DEFAULT
};

fn probe(sample: &Sample) -> Fit {
    let fits = if sample.is_datagram { pdu::is_datagram } else { begins_stream };
    Fit::by_content(fits(sample.bytes, sample.direction))
}

#[derive(Debug, Deserialize, Serialize)]
struct Dcerpc {
    ledger: FramedLedger<Exchange>,
    channel: Channel,
    datagrams: bool,
}

impl Open for Dcerpc {
    fn open(opening: &Opening, _: &mut Context) -> Self {
        let datagrams = opening.transport.has_datagrams();
        Self { ledger: FramedLedger::default(), channel: Channel::default(), datagrams }
    }
}

impl Parser for Dcerpc {
    fn feed(&mut self, input: &[u8], call: &mut Call) {
        let pdus = call.context.config.wanted_frames.contains(&Protocol::Dcerpc).then(Vec::new);
        let all = &mut Exchanges { ledger: &mut self.ledger, wrap: &|exchange| exchange, pdus };
        if self.datagrams {
            return self.channel.datagram(input, call, all);
        }
        self.channel.feed(input, call, all);
        for pdu in all.pdus.take().into_iter().flatten() {
            self.ledger.keep_frame(Protocol::Dcerpc, &[&pdu], 0, call);
        }
        if self.channel.is_between_pdus(call.direction) {
            call.message_ended();
        }
    }

    fn gap(&mut self, _: u64, call: &mut Call) {
        self.close(call);
    }

    fn close(&mut self, call: &mut Call) {
        let all =
            &mut Exchanges { ledger: &mut self.ledger, wrap: &|exchange| exchange, pdus: None };
        self.channel.flush(call, all);
    }

    ledger_accessors!();

    fn heap_size(&self) -> usize {
        self.channel.heap_size()
    }
}
