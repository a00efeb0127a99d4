//! Headers, options, dialects and what is refused.

use std::collections::BTreeMap;

use proptest::prelude::*;
use weir_rules::syntax::{Content, Pcre};
use weir_rules::{BitOp, Dialect, RuleSet, RuleSetHash, Tag, TagScope, TagUnit, XbitTrack};

use crate::{rule, seeded, with_options};

#[test]
fn address_lists_hold_their_plain_items_less_their_negated_ones() {
    for (list, inside, outside) in [
        ("$HOME_NET", "172.31.255.255", "172.32.0.0"),
        ("$EXTERNAL_NET", "192.0.2.1", "10.1.1.1"),
        ("$EXTERNAL_NET", "192.0.2.1", "2001:db8::1"),
        ("!fe80::/10", "2001:db8::1", "192.0.2.1"),
        ("![10.0.0.0/8,fe80::/10]", "2001:db8::1", "fe80::1"),
        ("[any,!10.0.0.0/8]", "2001:db8::1", "10.1.1.1"),
        ("[!10.0.0.5, 10.0.0.0/24]", "10.0.0.6", "10.0.0.5"),
        ("[10.0.0.0/8,![10.1.0.0/16,!10.1.1.1]]", "10.1.1.1", "10.1.1.2"),
        ("![1.1.1.1,1.1.1.2]", "1.1.1.3", "1.1.1.2"),
        ("[$EXTERNAL_NET,10.0.0.1]", "10.0.0.1", "10.0.0.2"),
        ("1.1.1.5-1.1.2.3", "1.1.1.255", "1.1.2.4"),
        ("192.168.1.77/255.255.255.0", "192.168.1.0", "192.168.2.0"),
        ("0.0.0.0/0", "255.255.255.255", "::"),
        ("[ 2001:db8::/32 fe80::1 ]", "fe80::1", "2001:db9::"),
    ] {
        let set = rule(&format!("alert ip {list} any -> any any (sid:1;)")).source.addresses;
        assert!(set.contains(inside.parse().unwrap()), "{list} lacks {inside}");
        assert!(!set.contains(outside.parse().unwrap()), "{list} holds {outside}");
    }
}

#[test]
fn a_negation_within_a_variable_is_noted() {
    assert!(rule("alert ip any any -> $EXTERNAL_NET any (sid:1;)").negates_addresses);
    assert!(!rule("alert ip any !80 -> $HOME_NET any (sid:1;)").negates_addresses);
}

#[test]
fn options_are_sorted_into_fields_and_keywords() {
    let rule = rule(
        r#"ALERT Http any any <> any 80 (msg:"a \"b\"\; c"; Content:"x;y"; nocase; gid:7; sid:9; rev:3; target:dest_ip;
           reference:url,example.org/a_(b); metadata:one a, two b c; metadata:one d; classtype:Trojan-Activity;
           flowbits:set,a&b; flowbits:isset,c|d; flowbits:noalert; hostbits:set,h,dst; tag:host_src,seconds 5;)"#,
    );
    assert_eq!(
        (rule.id.to_string(), rule.rev, &*rule.protocol, &*rule.msg),
        ("7:9".into(), 3, "http", r#"a "b"; c"#)
    );
    let keywords: Vec<_> =
        rule.keywords().map(|keyword| (keyword.name, keyword.argument)).collect();
    assert_eq!(keywords, [("content", "\"x;y\""), ("nocase", "")]);
    assert_eq!(rule.references().collect::<Vec<_>>(), [("url", "example.org/a_(b)")]);
    assert_eq!(rule.metadata().collect::<Vec<_>>(), [("one", "a"), ("two", "b c"), ("one", "d")]);
    let bits: Vec<_> = rule.state.flowbits.iter().map(|bit| (bit.op, bit.names.len())).collect();
    assert_eq!(bits, [(BitOp::Set, 1), (BitOp::Set, 1), (BitOp::IsSet, 2)]);
    assert_eq!(rule.state.xbits[0].track, XbitTrack::Destination);
    assert_eq!(
        rule.state.tags,
        [Tag { scope: TagScope::SourceHost, count: 5, unit: TagUnit::Seconds }]
    );
    assert!(rule.noalert && rule.bidirectional && rule.priority() == 1);
}

#[test]
fn contents_and_expressions_are_taken_apart() {
    let content = Content::parse(r#"! "a|0d0A 7c|\"\\" , depth 4,nocase"#).unwrap();
    assert_eq!((content.negated, &content.bytes[..]), (true, &b"a\r\n|\"\\"[..]));
    assert_eq!(
        content.modifiers().map(|m| (m.name, m.argument)).collect::<Vec<_>>(),
        [("depth", "4"), ("nocase", "")]
    );
    for wrong in [
        r#""|0|""#,
        r#""|0g|""#,
        r#""a|00""#,
        r#""""#,
        r#""a\d""#,
        "abc",
        r#""a" nocase"#,
        r#""a"b""#,
    ] {
        assert!(Content::parse(wrong).is_err(), "{wrong}");
    }
    assert_eq!(
        Pcre::parse(r#"!"/a/["']/Ri""#),
        Ok(Pcre { negated: true, pattern: r#"a/["']"#, flags: "Ri" })
    );
    assert_eq!(Pcre::parse(r#""m#a/b#i""#).unwrap().pattern, "a/b");
}

#[test]
fn a_rule_shows_its_dialect_or_takes_that_of_its_neighbours() {
    let (snort3, suricata) = (r#"content:"a",nocase;"#, r#"content:"a"; nocase;"#);
    let among = |neighbour: &str, options: &str| {
        let text =
            format!("alert tcp any any -> any any ({neighbour} sid:2;)\n{}", with_options(options));
        RuleSet::parse(&text).rules()[0].dialect
    };
    for options in [
        r#"http_uri; content:"a";"#,
        "bufferlen:5;",
        "service:http;",
        r#"content:"a"; http_header:field host;"#,
    ] {
        assert_eq!(among(suricata, options), Dialect::Snort3, "{options}");
    }
    for options in
        [r#"content:"a"; http_uri;"#, r#"pcre:"/a/U";"#, "urilen:5;", r#"http.uri; content:"a";"#]
    {
        assert_eq!(among(snort3, options), Dialect::Suricata, "{options}");
    }
    let either = r#"content:"a"; http_uri; content:"b";"#;
    assert_eq!(
        [among(snort3, either), among(suricata, either)],
        [Dialect::Snort3, Dialect::Suricata]
    );
    let short = rule("alert http (sid:1;)");
    assert!(
        short.dialect == Dialect::Snort3
            && short.source.addresses.is_any()
            && short.destination.ports.is_any()
    );
}

#[test]
fn a_wrong_rule_is_skipped_with_its_cause_and_spares_the_next() {
    let header = |header: &str| format!("{header} (sid:1;)");
    for (text, cause) in [
        (header("alrt tcp any any -> any any"), "`alrt` is not an action"),
        (header("alert tcp any any <- any any"), "`<-` is not a direction"),
        (header("alert tcp any -> any any"), "the header must be"),
        (header("alert tcp 10.0.0.256 any -> any any"), "`10.0.0.256` is not an address"),
        (header("alert tcp any 70000 -> any any"), "`70000` is not a port"),
        (header("alert tcp any [80,!80] -> any any"), "excludes everything"),
        (header("alert tcp $DMZ any -> any any"), "--var DMZ=VALUE"),
        (
            header(&format!("alert tcp any {}80{} -> any any", "[".repeat(99), "]".repeat(99))),
            "nested more than 32",
        ),
        (with_options("content:“a”;"), "content has curly quotes"),
        (with_options("content:\"a\u{a0}b\";"), "U+00A0"),
        (with_options(r#"msg:"a; content:"b";"#), "quotes"),
        (with_options(r#"msg:"a" content:"b";"#), "semicolon"),
        (with_options(r#"reference:cve,1 content:"b";"#), "semicolon"),
        (with_options("nocase depth:3;"), "semicolon"),
        (with_options("content:\"a\nb\";"), "line break"),
        (
            with_options("threshold:type limit, track by_src, count 0, seconds 1;"),
            "a count above 0",
        ),
        (with_options("requires:version >= 9;"), "requires version >= 9"),
        (with_options("gid:3; flow:established;"), "shared object"),
        (
            with_options("xbits:isset,a,track ip_src; flowbits:set,b;"),
            "an answer back from the collector",
        ),
        (
            with_options("hostbits:isset,a;").replace("alert", "pass"),
            "an answer back from the collector",
        ),
        (with_options(&"nocase;".repeat(2000)), "more than 1024 options"),
        (with_options(&format!("sid:1; content:\"{}\";", "a".repeat(300_000))), "longer than"),
        ("alert tcp any any -> any any (sid:1;".into(), "no closing parenthesis"),
        (format!("/* {}", with_options("")), "`/*` is not an action"),
        (with_options("") + " oops", "`oops` follows"),
    ] {
        let set = RuleSet::parse(&format!("\n{text}\nalert ip any any -> any any (sid:2;)"));
        let [skipped] = set.skipped() else { panic!("{cause}: {:?}", set.skipped()) };
        assert!(skipped.reason.contains(cause), "{cause}: {skipped}");
        assert_eq!(
            (skipped.sid, skipped.line, crate::sids(&set)),
            (Some(1), 2, vec![2]),
            "{cause}"
        );
    }
}

#[test]
fn a_wrong_variable_stops_loading() {
    let with = |pairs: &[(&str, &str)]| {
        RuleSet::parse_with(
            "",
            pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        )
    };
    assert!(
        with(&[("HOME_NET", "10.0.0.0/33")])
            .unwrap_err()
            .to_string()
            .contains("in $HOME_NET: `10.0.0.0/33`")
    );
    assert!(
        with(&[("A", "$B"), ("B", "[any,$A]")])
            .unwrap_err()
            .to_string()
            .contains("$A is defined by itself")
    );
}

#[test]
fn variables_that_repeat_each_other_do_not_take_exponential_time() {
    let mut vars: BTreeMap<_, _> =
        (0..12).map(|n| (format!("V{n}"), format!("$V{},", n + 1).repeat(50))).collect();
    vars.insert("V12".into(), "443".into());
    let set = RuleSet::parse_with("alert tcp any any -> any $V0 (sid:1;)", vars).unwrap();
    assert_eq!(set.rules()[0].destination.ports.ranges(), [(443, 443)]);
}

#[test]
fn flowbits_that_nothing_sets_are_reported_once() {
    let set = RuleSet::parse(
        "alert ip any any -> any any (flowbits:isset,a|b; sid:1;)
         alert ip any any -> any any (flowbits:toggle,a; flowbits:isnotset,b; flowbits:unset,b; sid:2;)",
    );
    let warnings: Vec<_> = set.unset_flowbits().iter().map(ToString::to_string).collect();
    assert_eq!(warnings, ["rules:1: flowbit b is tested by sid 1 but never set"]);
}

const DEMO: &str = include_str!("../../../../deploy/demo/demo.rules");

#[test]
fn a_set_survives_encoding_with_its_hash() {
    let set = RuleSet::parse(&format!("{DEMO}broken"));
    let bytes = set.encode();
    let decoded = RuleSet::decode(&bytes).unwrap();
    assert_eq!(decoded, set);
    assert_eq!([decoded.hash(), set.hash()], [RuleSetHash::of(&bytes); 2]);
    assert_ne!(
        RuleSet::parse(&format!("{}broken", DEMO.replace("count 5", "count 6"))).hash(),
        set.hash()
    );
    assert!((0..bytes.len()).all(|length| RuleSet::decode(&bytes[..length]).is_err()));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_port_list_holds_what_its_items_say(items in prop::collection::vec((any::<bool>(), 0..40_u16, 0..9_u16), 1..6)) {
        let item = |&(negated, low, span): &(bool, u16, u16)| format!("{}{low}:{}", if negated { "!" } else { "" }, low + span);
        let list = items.iter().map(item).collect::<Vec<_>>().join(",");
        let set = RuleSet::parse(&format!("alert tcp any [{list}] -> any any (sid:1;)"));
        for port in 0..60 {
            let listed = |negated| items.iter().any(|item| item.0 == negated && (item.1..=item.1 + item.2).contains(&port));
            let expected = (listed(false) || items.iter().all(|item| item.0)) && !listed(true);
            prop_assert_eq!(set.rules().iter().any(|rule| rule.source.ports.contains(port)), expected);
        }
    }

    #[test]
    fn damage_to_a_rule_spares_the_rules_before_it(at in any::<prop::sample::Index>(), junk in "[ -~\n“\u{a0}é]{0,3}", cut in 0..4_usize) {
        let at = at.index(DEMO.len() - cut);
        let set = RuleSet::parse(&[&DEMO[..at], &junk, &DEMO[at + cut..]].concat());
        let whole_lines = DEMO[..at].rfind('\n').unwrap_or(0);
        prop_assert!(RuleSet::parse(&DEMO[..whole_lines]).rules().iter().all(|rule| set.get(rule.id).is_some()));
    }
}
