//! The manual's tables of protocols and keywords are made from the descriptors.
//!
//! `UPDATE_MANUAL=1 cargo test -p weir-app --test manual` rewrites them.

use std::fmt::Write;
use std::path::Path;

use weir_app::{Event, FieldId, Protocol, Shape, Shorthand};

const INTRODUCTION: &str = "\
# Protocol keywords

This page is made from the protocols' descriptors by `UPDATE_MANUAL=1 cargo test -p weir-app --test manual`.
[Application protocols](protocols.md) says what the buffers hold, and [rules](rules.md) has the other keywords.

A *buffer* is sticky: the payload keywords behind it test it. A *list* is a buffer with several values, of which one must
match. *Windows* are those of a body or file. A *test* takes an argument of its own.
";

fn quoted(names: impl IntoIterator<Item = &'static str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn row(field: FieldId) -> String {
    let spec = field.spec();
    let kind = match spec.shape {
        Some(Shape::Single) => "buffer",
        Some(Shape::Multi) => "list",
        Some(Shape::Window) => "windows",
        None => "test",
    };
    let sender = match spec.directions {
        [true, false] => "client",
        [false, true] => "server",
        _ => "both",
    };
    let others = spec.aliases.iter().copied().chain(spec.modifier).chain(spec.snort3_name);
    let prefix = if spec.is_frame { "frame:" } else { "" };
    format!("| `{prefix}{}` | {kind} | {sender} | {} |", spec.name, quoted(others))
}

fn page() -> Result<String, std::fmt::Error> {
    let mut page = INTRODUCTION.to_owned();
    let shorthands = quoted(Shorthand::all().map(|shorthand| shorthand.name));
    writeln!(page, "\nThese older keywords stand for a test of one buffer: {shorthands}.")?;
    for &protocol in Protocol::ALL.iter().filter(|protocol| protocol.is_parsed()) {
        writeln!(page, "\n## {}\n", protocol.name())?;
        writeln!(page, "| keyword | kind | sent by | other spellings |\n|---|---|---|---|")?;
        for field in FieldId::all().filter(|field| field.protocols().contains(&protocol)) {
            writeln!(page, "{}", row(field))?;
        }
        let events = Event::ALL.iter().filter(|event| event.protocol() == Some(protocol));
        let events = quoted(events.map(|event| event.name()));
        if !events.is_empty() {
            writeln!(page, "\nEvents: {events}.")?;
        }
    }
    Ok(page)
}

#[test]
fn the_manual_lists_the_keywords_of_the_descriptors() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/keywords.md");
    let page = page().unwrap();
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run it with UPDATE_MANUAL=1");
}

#[test]
fn each_spelling_leads_to_its_own_field() {
    for field in FieldId::all() {
        let spec = field.spec();
        let find = if spec.is_frame { FieldId::from_frame } else { FieldId::from_keyword };
        assert!(spec.aliases.iter().chain([&spec.name]).all(|name| find(name) == Some(field)));
        assert!(spec.modifier.is_none_or(|name| FieldId::from_modifier(name) == Some(field)));
        assert!(spec.pcre_flags.chars().all(|flag| FieldId::from_pcre_flag(flag) == Some(field)));
    }
}
