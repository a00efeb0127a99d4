//! The keywords of every protocol that carries files.

use crate::argument::{Comparison, Result, number, one_of};
use crate::field::{Field, Predicate};
use crate::transaction::Content;
use crate::window::Window;
use crate::{Expansion, Shorthand, Stage};

pub(crate) const FIELDS: &[Field<dyn Content>] = &[
    Field::<dyn Content>::windows("file.data", |content, at, index| {
        content.file(index, at.direction)
    })
    .also(&["file_data"]),
    Field::<dyn Content>::list("file.name", |content, at, each| {
        let due = files(content, at.direction).enumerate().filter(|(_, file)| file.is_due());
        due.filter_map(|(index, _)| content.file_name(index, at)).any(each)
    })
    .ready_at(Stage::Body),
    Field::test("filesize", size_test),
];

pub(crate) const SHORTHANDS: &[Shorthand] = &[
    Shorthand {
        name: "filename",
        expand: |_, _| Ok(("file.name", Expansion::literal(&["nocase"]))),
    },
    Shorthand {
        name: "fileext",
        expand: |_, _| {
            Ok((
                "file.name",
                Expansion::Literal { prefix: ".", modifiers: &["nocase", "endswith"] },
            ))
        },
    },
];

fn files(content: &dyn Content, direction: weir_wire::Direction) -> impl Iterator<Item = &Window> {
    (0..).map_while(move |index| content.file(index, direction))
}

fn size_test(argument: &str) -> Result<Predicate<dyn Content>> {
    let wanted = Comparison::parse_with(argument, size)?;
    Ok(Box::new(move |content, at, _| {
        files(content, at.direction).map(Window::size).any(|size| {
            if size.complete { wanted.holds(size.bytes) } else { wanted.holds_from(size.bytes) }
        })
    }))
}

/// `100`, `100KB` or `2 MB`, in powers of 1024.
fn size(text: &str) -> Result<u64> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift =
        one_of(unit, "KB, MB or GB", &[("", 0), ("b", 0), ("kb", 10), ("mb", 20), ("gb", 30)])?;
    Ok(number::<u64>(digits)?.saturating_mul(1 << shift))
}
