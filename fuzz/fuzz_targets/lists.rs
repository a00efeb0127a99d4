//! Any text as each kind of list file. What loads must survive the way to a sensor.
#![no_main]

use std::hint::black_box;
use std::net::IpAddr;

use weir_rules::RuleSet;
use weir_rules::lists::List;

/// The first byte of the input chooses one.
const KEYWORDS: [&str; 11] = [
    "dns.query; dataset:isset,a,type string,load list",
    "dns.query; to_md5; dataset:isset,a,type md5,load list",
    "dns.query; to_sha256; dataset:isset,a,type sha256,load list",
    "ip.src; dataset:isset,a,type ipv4,load list",
    "ip.src; dataset:isset,a,type ip,load list",
    "dns.query; datarep:a,>,5,type string,load list",
    "dns.query; dataset:isset,a,type string,load list,format ndjson,value_key a,context_key c",
    "ip.src; dataset:isset,a,type ip,load list,format json,array_key b,value_key a.a,context_key c,remove_key",
    "filemd5:list",
    "filesha256:list",
    "iprep:src,CnC,>,5",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, text @ ..] = data else { return };
    let keyword = KEYWORDS[usize::from(*choice) % KEYWORDS.len()];
    let text = &*String::from_utf8_lossy(text);
    let (categories, reputations) = text.split_once("\n\n").unwrap_or(("1,CnC", text));
    let Ok(set) = RuleSet::parse_with_lists(
        &format!("alert ip any any -> any any ({keyword}; sid:1;)"),
        &[("list", text), ("iprep-categories.txt", categories), ("iprep.list", reputations)],
    ) else {
        return;
    };
    for list in set.lists() {
        match list {
            List::Dataset(dataset) => dataset.values().for_each(|value| {
                assert!(dataset.contains(value));
                black_box((dataset.score(value), dataset.context(value)));
            }),
            List::Networks(networks) => _ = black_box(networks.get(IpAddr::from([192, 0, 2, 7]))),
            List::Hashes(_) => {}
        }
    }
    let moved = RuleSet::decode(&set.encode()).expect("our own encoding decodes");
    assert!(moved.rules() == set.rules());
});
