use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_wire::build::Datagram;

use crate::{Flow, client, parse, rules, server, udp};

#[derive(Clone, Debug)]
struct Content {
    text: String,
    nocase: bool,
    negated: bool,
    ends_with: bool,
    relative: bool,
    skip: usize,
    slack: Option<usize>,
}

impl Content {
    fn options(&self) -> String {
        let (skip, span) = if self.relative { ("distance", "within") } else { ("offset", "depth") };
        let mut options = format!(
            "content:{}\"{}\"; {skip}:{};",
            if self.negated { "!" } else { "" },
            self.text,
            self.skip
        );
        options.extend(self.slack.map(|slack| format!("{span}:{};", self.text.len() + slack)));
        options.extend(self.nocase.then_some("nocase;"));
        options.extend(self.ends_with.then_some("endswith;"));
        options
    }
}

/// Tries every position for every content.
fn naive(contents: &[Content], payload: &[u8], cursor: usize) -> bool {
    let Some((content, rest)) = contents.split_first() else { return true };
    let (first, text) =
        (content.skip + if content.relative { cursor } else { 0 }, content.text.as_bytes());
    let mut ends = (first..=first + content.slack.unwrap_or(payload.len())).filter_map(|start| {
        let there = payload.get(start..start + text.len())?;
        let same = if content.nocase { there.eq_ignore_ascii_case(text) } else { there == text };
        Some(start + text.len()).filter(|&end| same && (!content.ends_with || end == payload.len()))
    });
    if content.negated {
        ends.next().is_none() && naive(rest, payload, cursor)
    } else {
        ends.any(|end| naive(rest, payload, end))
    }
}

fn content() -> impl Strategy<Value = Content> {
    let rarely = || prop::bool::weighted(0.15);
    let slack = prop::option::of(prop_oneof![Just(0), 0..6usize]);
    (
        "[abA]{1,3}|(ab){2,14}",
        any::<bool>(),
        rarely(),
        rarely(),
        any::<bool>(),
        prop_oneof![Just(0), 0..20usize],
        slack,
    )
        .prop_map(|(text, nocase, negated, ends_with, relative, skip, slack)| Content {
            text,
            nocase,
            negated,
            ends_with,
            relative,
            skip,
            slack,
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 10, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn prefilter_and_verification_agree_with_a_naive_search(
        chains in prop::collection::vec(prop::collection::vec(content(), 1..4), 60),
        payloads in prop::collection::vec("(a|b|A|(ab){1,16}){1,30}", 40),
    ) {
        let options: Vec<String> = chains.iter().map(|chain| chain.iter().map(Content::options).collect()).collect();
        let mut flow = Flow::new(&rules(&options));
        for payload in payloads.iter().map(String::as_bytes) {
            let expected: Vec<u32> = chains.iter().zip(1..).filter(|(chain, _)| naive(chain, payload, 0)).map(|(_, sid)| sid).collect();
            prop_assert_eq!(flow.sids(&udp(payload)), expected);
        }
    }
}

#[test]
fn a_rule_whose_only_content_is_too_common_to_search_for_still_matches() {
    let mut flow = Flow::new(&rules(&[r#"content:"|00 00|";"#, r#"content:"|00|"; dsize:3;"#]));
    let sids = [&b"a\0\0"[..], b"a\0b", b"a\0\0b", b"abc"].map(|payload| flow.sids(&udp(payload)));
    assert_eq!(sids, [&[1, 2][..], &[2], &[1], &[]]);
}

#[test]
fn short_clues_are_found_on_their_own_ports_however_many_there_are() {
    // More than a group remembers prefilters for, and more than it tailors at all.
    for count in [20, 600, 1100] {
        let rule = |n| format!("alert udp any any -> any {n} (content:\"{n:x}~\"; sid:{n};)\n");
        let everywhere = r#"alert udp any any -> any any (content:"a long clue"; sid:5000;)"#;
        let mut flow = Flow::new(&parse(&((1..=count).map(rule).collect::<String>() + everywhere)));
        for port in (1..=count).chain(1..=20) {
            let to = (server().ip(), port).into();
            let mut sids = |text: String| flow.sids(&Datagram::udp(client(), to, text.as_bytes()));
            assert_eq!(
                sids(format!("a long clue {port:x}~ {:x}~", port + 1)),
                [u32::from(port), 5000]
            );
            assert!(sids(format!("{:x}~", port + 1)).is_empty());
        }
    }
}
