//! Hash lists: how they are read, and that they travel with their rules.

mod indicators;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use weir_rules::{Config, Role, RuleSet, partition};

const LISTED: &str = "00112233445566778899aabbccddeeff";
const HASH: [u8; 16] = 0x0011_2233_4455_6677_8899_aabb_ccdd_eeff_u128.to_be_bytes();

fn rules(options: &[&str]) -> String {
    let rule = |(options, sid)| format!("alert http any any -> any any ({options} sid:{sid};)\n");
    options.iter().zip(1..).map(rule).collect()
}

fn load(path: &Path) -> RuleSet {
    RuleSet::load(&Config { files: vec![path.into()], ..Config::default() }).unwrap()
}

fn with_list(option: &str, list: &[u8]) -> RuleSet {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.rules"), rules(&[option, ""])).unwrap();
    fs::write(folder.path().join("bad.md5"), list).unwrap();
    load(folder.path())
}

fn lists(set: &RuleSet, hash: &[u8]) -> bool {
    let rule = &set.rules()[0];
    rule.hash_list(rule.keywords().next().unwrap()).unwrap().contains(hash)
}

#[test]
fn lists_are_read_as_tools_and_editors_write_them() {
    let texts = [
        LISTED.to_owned(),
        format!("\u{feff}# comment\r\n\r\n  {}\r\n", LISTED.to_uppercase()),
        format!("{}  z.exe\n{LISTED} *a b.exe\n{}\n", "f".repeat(32), "0".repeat(32)),
        format!("\"{LISTED}\",\"a.exe\"\r"),
    ];
    let utf16 = format!("\u{feff}{LISTED}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        for option in ["filemd5:bad.md5;", "filemd5: ! \"bad.md5\";"] {
            let set = with_list(option, &text);
            assert!(lists(&set, &HASH) && !lists(&set, &[1; 16]), "{text:?}");
            assert_eq!(set.warnings(), []);
        }
    }
}

#[test]
fn a_bad_line_is_named_and_the_others_count() {
    let set = with_list("filemd5:bad.md5;", format!("{LISTED}\n{LISTED}0\nsecret\n").as_bytes());
    assert!(lists(&set, &HASH));
    let expected = "bad.md5:2: expected a hash of 32 hexadecimal digits; lines left out: 2";
    assert!(set.warnings()[0].to_string().ends_with(expected));
}

#[test]
fn a_rule_without_a_usable_list_is_skipped_with_the_reason() {
    for (option, reason) in [
        ("filemd5:other.md5;", "other.md5: No such file"),
        ("filemd5:.;", "not a regular file"),
        ("filemd5:!;", "expected the name"),
        ("filesha256:bad.md5;", "bad.md5:1: expected a hash of 64"),
    ] {
        let set = with_list(option, LISTED.as_bytes());
        assert!(set.skipped()[0].reason.contains(reason), "{:?}", set.skipped());
    }
}

#[test]
fn a_list_is_found_in_its_rules_archive_or_beside_it() {
    for inside in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let mut archive = tar::Builder::new(Vec::new());
        let text = rules(&["filemd5:bad.md5;"]);
        let members = [("rules/a.rules", text.as_str()), ("rules/bad.md5", LISTED)];
        for (name, content) in &members[..1 + usize::from(inside)] {
            let mut header = tar::Header::new_ustar();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, name, content.as_bytes()).unwrap();
        }
        fs::write(folder.path().join("set.tar"), archive.into_inner().unwrap()).unwrap();
        fs::write(folder.path().join("bad.md5"), if inside { "" } else { LISTED }).unwrap();
        assert!(lists(&load(&folder.path().join("set.tar")), &HASH));
    }
}

#[test]
fn lists_travel_with_the_set_and_only_they_change_its_format() {
    let set = with_list("filemd5:bad.md5;", LISTED.as_bytes());
    let encoded = set.encode();
    assert_eq!(RuleSet::decode(&encoded).unwrap(), set);
    assert!(RuleSet::decode(&encoded[..encoded.len() - 1]).is_err());
    assert!(RuleSet::parse(&rules(&["filestore;"])).encode().starts_with(b"weir-rules\x01"));
}

#[test]
fn every_shard_knows_which_files_are_stored() {
    let set = RuleSet::parse(&rules(&["filestore;", "", "", ""]));
    let shards = partition(&set, &BTreeMap::new(), 3);
    assert!(shards.iter().all(|shard| shard.role(0) != Role::Absent));
}
