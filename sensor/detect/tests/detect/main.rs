//! Rules against single packets. Streams and transactions are tested through the engine.

mod flow_state;
mod keywords;
mod prefilter;
mod refusals;
mod routes;
mod scan_groups;

use std::net::SocketAddr;

use weir_detect::{Config, Detector, Marks, Match, RouteHint, Scratch, Subject};
use weir_rules::{RuleSet, Shard};
use weir_wire::build::Datagram;
use weir_wire::{Direction, Packet, Time};

fn client() -> SocketAddr {
    ([10, 0, 0, 1], 40_000).into()
}

fn server() -> SocketAddr {
    ([192, 0, 2, 1], 7).into()
}

fn udp(payload: &[u8]) -> Datagram {
    Datagram::udp(client(), server(), payload)
}

/// One rule for each list of options, with sids from 1.
fn rules<S: AsRef<str>>(options: &[S]) -> RuleSet {
    let rule = |(options, sid): (&S, u32)| {
        format!("alert ip any any -> any any ({} sid:{sid};)\n", options.as_ref())
    };
    parse(&options.iter().zip(1..).map(rule).collect::<String>())
}

fn parse(text: &str) -> RuleSet {
    RuleSet::parse(text)
}

struct Flow {
    detector: Detector,
    scratch: Scratch,
    marks: Marks,
    seen: u64,
}

impl Flow {
    fn new(rules: &RuleSet) -> Self {
        Self::of_shard(rules, None)
    }

    fn of_shard(rules: &RuleSet, shard: Option<&Shard>) -> Self {
        let detector = Detector::compile(rules, shard, &Config::default()).unwrap();
        assert_eq!([rules.skipped(), detector.skipped()].concat(), []);
        Self { detector, scratch: Scratch::default(), marks: Marks::default(), seen: 0 }
    }

    fn matches(&mut self, datagram: &Datagram) -> Vec<Match> {
        self.matches_with(datagram, false, None)
    }

    fn matches_with(
        &mut self,
        datagram: &Datagram,
        established: bool,
        hint: Option<&mut RouteHint>,
    ) -> Vec<Match> {
        let bytes = datagram.packet();
        let packet = Packet::from_ip(&bytes).unwrap();
        let (src, dst) = (packet.ip.src(), packet.ip.dst());
        let subject = Subject {
            packet: Some(&packet),
            time: Time::from_secs(self.seen),
            src,
            dst,
            class: self.detector.classify(src, dst),
            ports: packet.ports(),
            protocol: packet.ip.protocol(),
            direction: Some(Direction::ToServer),
            first_in_direction: self.seen == 0,
            established,
            reassembled: false,
            app: None,
            protocol_detected: false,
            event: None,
            payload: packet.payload,
            payload_in_stream: false,
            stream: &[],
            stream_due: false,
            stream_sizes: None,
            flow_age: self.seen as u32,
        };
        self.seen += 1;
        let mut matches = Vec::new();
        let Self { detector, scratch, marks, .. } = self;
        match hint {
            Some(hint) => {
                let (hinted, state) = ((&subject, hint), (marks, None));
                detector.commit_visiting(scratch, hinted, None, state, &mut matches, |_, _| {});
            }
            None => detector.inspect(scratch, &subject, marks, None, &mut matches),
        }
        matches
    }

    fn sids(&mut self, datagram: &Datagram) -> Vec<u32> {
        self.matches(datagram).iter().map(|found| found.id.sid).collect()
    }
}
