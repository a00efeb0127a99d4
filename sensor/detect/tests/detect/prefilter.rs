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

#[test]
fn busy_ports_get_a_bounded_number_of_prefilters_and_the_same_matches() {
    let on_port = |n: u16| {
        let clues = [
            format!("content:\"long clue {n}.\";"),
            format!("content:\"{n:x}~\";"),
            format!("content:\"#{n:03}\"; startswith;"),
            "dsize:40;".to_owned(),
        ];
        let rule = move |(clue, k)| format!("alert udp any any -> any {n} ({clue} sid:{n}{k};)\n");
        clues.into_iter().zip(0..).map(rule)
    };
    let mut flow = Flow::new(&parse(&(1..=600).flat_map(on_port).collect::<String>()));
    flow.scratch.sample_costs(|| 0, 1);
    // Then the rules of other ports no longer get past the prefilter.
    let mut is_tailored_after = |port: u16, rounds: usize| {
        let to = (server().ip(), port).into();
        let checks = [(port, 0..4), (port + 1, 3..4)].into_iter().cycle().take(2 * rounds).map(
            |(owner, kinds)| {
                let text = format!("{:40}", format!("#{owner:03} long clue {owner}. {owner:x}~"));
                let expected: Vec<_> = kinds.map(|kind| u32::from(port) * 10 + kind).collect();
                assert_eq!(flow.sids(&Datagram::udp(client(), to, text.as_bytes())), expected);
                flow.scratch.take_profile().checks
            },
        );
        checks.collect::<Vec<_>>().ends_with(&[4, 1])
    };
    assert!(!is_tailored_after(1, 2));
    // The second time, after more ports than a group remembers.
    for rounds in [40, 1] {
        let tailored: Vec<_> = (1..=60).filter(|&port| is_tailored_after(port, rounds)).collect();
        assert_eq!(tailored, Vec::from_iter(1..=32));
        assert!(!(61..=600).any(|port| is_tailored_after(port, 1)));
    }
}

#[test]
fn a_clue_is_looked_for_on_just_the_ports_of_its_rule() {
    type Holds = fn(u16) -> bool;
    let sets: [(&str, Holds); 5] = [
        ("any", |_| true),
        ("80", |port| port == 80),
        ("[63,64,65535]", |port| matches!(port, 63 | 64 | 65535)),
        ("100:162", |port| (100..=162).contains(&port)),
        ("!144", |port| port != 144),
    ];
    let ends = sets.iter().flat_map(|from| sets.iter().map(move |to| (from, to)));
    let headers: Vec<_> = ends.flat_map(|ends| [(ends, "->"), (ends, "<>")]).zip(1..).collect();
    let text = headers.iter().map(|((((from, _), (to, _)), arrow), sid)| {
        format!("alert udp any {from} {arrow} any {to} (content:\"clue\"; sid:{sid};)\n")
    });
    let mut flow = Flow::new(&parse(&text.collect::<String>()));
    // Several have the same remainder of 64.
    let ports = [16, 63, 64, 80, 99, 100, 144, 162, 163, 65535];
    for (src, dst) in ports.into_iter().flat_map(|src| ports.map(|dst| (src, dst))) {
        let applying = headers.iter().filter(|((((_, from), (_, to)), arrow), _)| {
            from(src) && to(dst) || *arrow == "<>" && from(dst) && to(src)
        });
        let (from, to) = ((client().ip(), src).into(), (server().ip(), dst).into());
        let sids = flow.sids(&Datagram::udp(from, to, b"a clue"));
        assert_eq!(sids, Vec::from_iter(applying.map(|(_, sid)| *sid)), "{src} to {dst}");
    }
}

#[test]
fn a_commonplace_phrase_is_still_searched_for() {
    let mut flow = Flow::new(&rules(&[r#"content:".php?id=";"#]));
    flow.scratch.sample_costs(|| 0, 1);
    for (payload, checks) in [(&b"/index.php?di=1"[..], 0), (b"/index.php?id=1", 1)] {
        assert_eq!(flow.sids(&udp(payload)).len() as u64, checks);
        assert_eq!(flow.scratch.take_profile().checks, checks);
    }
}

#[test]
fn a_content_at_a_fixed_place_matches_there_alone_and_only_whole() {
    for length in 1..=20 {
        let content = &"zQ~7^jKWX_%qJ$Z*v!y{"[..length];
        let at = |offset| format!("content:\"{content}\"; offset:{offset}; depth:{length};");
        let at_end = format!("content:\"{content}\"; endswith;");
        let mut flow = Flow::new(&rules(&Vec::from_iter((0..20).map(at).chain([at_end]))));
        for (offset, after) in (0..20).flat_map(|offset| [(offset, 0), (offset, 1), (offset, 30)]) {
            let whole = [&"-".repeat(offset), content, &"-".repeat(after)].concat().into_bytes();
            let expected = [offset as u32 + 1, 21];
            assert_eq!(flow.sids(&udp(&whole)), expected[..if after == 0 { 2 } else { 1 }]);
            for spoilt in offset..offset + length {
                let mut payload = whole.clone();
                payload[spoilt] ^= 0x20;
                assert!(flow.sids(&udp(&payload)).is_empty());
            }
        }
    }
}
