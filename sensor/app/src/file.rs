//! Files within transactions, and the keywords of every protocol that carries them.

mod body;
mod list;
mod ranges;
mod view;

pub(crate) use self::body::Body;
pub(crate) use self::list::{Files, MAX_FILE_NAME, NamedBody};
pub(crate) use self::ranges::Cursor;
pub use self::ranges::Ranges;
pub use self::view::File;
use crate::argument::{Comparison, Result};
use crate::field::{Field, Predicate};
use crate::transaction::{At, Content};
use crate::{Expansion, Shorthand, Stage};

pub(crate) const FIELDS: &[Field<dyn Content>] = &[
    Field::<dyn Content>::windows("file.data", |content, at, nth| {
        Some(&content.body(at.file_index(nth)?, at.direction)?.window)
    })
    .also(&["file_data"]),
    Field::<dyn Content>::list("file.name", |content, at, each| {
        let due = bodies(content, at).filter(|(_, body)| body.window.is_due());
        due.filter_map(|(index, _)| content.file(index, at)?.name).any(each)
    })
    .ready_at(Stage::Body),
    Field::<dyn Content>::list("file.magic", |content, at, each| {
        let due = bodies(content, at).filter(|(_, body)| body.window.is_due());
        let typed = due.filter_map(|(_, body)| body.known_to_rules()).filter(|f| f.rules().magic);
        typed.filter_map(|file| file.magic()).any(|magic| each(magic.as_bytes()))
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
        name: "filemagic",
        expand: |_, _| Ok(("file.magic", Expansion::literal(&["nocase"]))),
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

/// Those that this visit shows, with their indices.
fn bodies<'a>(content: &'a dyn Content, at: At<'a>) -> impl Iterator<Item = (usize, &'a Body)> {
    let indices = (0..).map_while(move |nth| at.file_index(nth));
    indices.map_while(move |index| Some((index, content.body(index, at.direction)?)))
}

fn size_test(argument: &str) -> Result<Predicate<dyn Content>> {
    let wanted = argument.parse::<Comparison>()?;
    Ok(Box::new(move |content, at, _| {
        bodies(content, at).map(|(_, body)| body.size()).any(|size| {
            if size.complete { wanted.holds(size.bytes) } else { wanted.holds_from(size.bytes) }
        })
    }))
}
