//! Which rules search the same bytes, and what that costs.

use std::sync::atomic::{AtomicU64, Ordering};

use weir_detect::{Measurements, ScanGroups};
use weir_rules::RuleId;

use crate::{Flow, parse, rules, udp};

fn names(rule: &str) -> Vec<String> {
    ScanGroups::of(&parse(rule)).groups().iter().map(ToString::to_string).collect()
}

#[test]
fn a_rule_is_in_the_groups_where_its_clue_is_searched_for() {
    let cases: [(_, _, &[_]); 9] = [
        ("tcp", r#"flow:to_client; content:"abc";"#, &["tcp to client"]),
        ("udp", r#"content:"abc";"#, &["udp to server", "udp to client"]),
        (
            "ip",
            r#"flow:to_server; content:"a";"#,
            &["ip to server", "tcp to server", "udp to server"],
        ),
        (
            "http",
            r#"http.method; content:"GET"; http.uri; content:"/xq7z";"#,
            &["http.uri to server"],
        ),
        (
            "dns",
            r#"flow:to_server; dns.query; dotprefix; content:".a.test";"#,
            &["dns.query to server"],
        ),
        ("http", r#"http.response_body; content:"abc";"#, &["file.data to client"]),
        ("http", r#"http.request_body; content:"abc";"#, &["http.request_body to server"]),
        ("tcp", "flags:S;", &[]),
        ("tcp", r#"content:"abc"; no_such_keyword;"#, &[]),
    ];
    for (protocol, options, expected) in cases {
        let rule = format!("alert {protocol} any any -> any any ({options} sid:1;)");
        assert_eq!(names(&rule), expected, "{rule}");
    }
}

#[test]
fn a_search_is_timed_under_the_name_that_the_workload_knows() {
    static CLOCK: AtomicU64 = AtomicU64::new(0);
    let set = rules(&[r#"content:"abc";"#]);
    let mut flow = Flow::new(&set);
    flow.scratch.sample_costs(|| CLOCK.fetch_add(10, Ordering::Relaxed), 1);
    for payload in [&b"one"[..], b"", b"two"] {
        flow.sids(&udp(payload));
    }
    let scans = flow.scratch.take_profile().scans;
    let scans = scans.iter().map(|(group, nanos)| (group.to_string(), *nanos)).collect();
    let groups = ScanGroups::of(&set);
    let workload = groups.workload(&set, &Measurements { scans, ..Measurements::default() });
    let costs = groups.groups().iter().zip(&workload.scans).filter(|(_, scan)| scan.cost > 0);
    let costs: Vec<_> = costs.map(|(group, scan)| (group.to_string(), scan.cost)).collect();
    assert_eq!(costs, [("udp to server".to_owned(), 20)]);
}

#[test]
fn a_regular_expression_without_a_clue_outweighs_a_search_until_measured() {
    let set = rules(&[r#"content:"abc";"#, r#"pcre:"/a.*b/";"#]);
    let groups = ScanGroups::of(&set);
    let estimate = groups.workload(&set, &Measurements::default());
    assert!(2 * estimate.rules[1] > estimate.total());

    // An older sensor's report, which has no scan groups.
    let measured = Measurements { rules: [(RuleId::sid(1), 9000)].into(), ..Default::default() };
    let workload = groups.workload(&set, &measured);
    assert!(workload.rules[0] > workload.rules[1] && workload.total() < 2 * 9900);
    assert!(workload.scans.iter().any(|scan| scan.cost > 0));
}
