//! What rules can ask of a transaction. Each field is a keyword, with its syntax and its meaning.

use std::any::Any;

use weir_wire::{Direction, Time};

use crate::argument::{Comparison, Result, named_number};
use crate::transaction::{At, Content};
use crate::window::Window;
use crate::{Stage, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One value.
    Single,
    /// Any number of values; a rule must match within one of them.
    Multi,
    /// A body or file, of which successive overlapping windows are shown.
    Window,
}

/// What a rule compiler needs to know of a field. Protocols that share a field agree on this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spec {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// `None` if the keyword is no buffer, but a test that takes an argument of its own.
    pub shape: Option<Shape>,
    /// It is chosen by `frame:NAME`.
    pub is_frame: bool,
    /// The content modifier that means the same. In Snort 3 it is sticky.
    pub modifier: Option<&'static str>,
    /// A sticky name that only Snort 3 has.
    pub snort3_name: Option<&'static str>,
    /// The flags of `pcre` that select it.
    pub pcre_flags: &'static str,
    pub directions: [bool; 2],
    /// From when it can be read. From [`Stage::Body`], it may hold something else at each visit.
    pub stage: Stage,
    /// In bytes, for choosing a prefilter.
    pub typical_length: usize,
    /// Even a whole value tells little.
    pub has_few_values: bool,
    pub is_lower_case: bool,
    /// Bytes that it never holds, since they end it.
    pub lacks: &'static [u8],
}

/// Takes one value of a list, and says whether to stop.
pub(crate) type Each<'e> = &'e mut dyn FnMut(&[u8]) -> bool;
/// A keyword with its argument.
pub(crate) type Predicate<T> = Box<dyn Fn(&T, At, Time) -> bool + Send + Sync>;

type ReadBytes<T> = for<'a> fn(&'a T, At<'a>) -> Option<&'a [u8]>;
type ReadList<T> = fn(&T, At, Each) -> bool;
type ReadWindow<T> = for<'a> fn(&'a T, At<'a>, usize) -> Option<&'a Window>;
type ReadPart<T> = for<'a> fn(&'a T, At<'a>, &str) -> Option<&'a [u8]>;
/// Turns an option, such as `field host`, into what the reader of parts takes.
type NamePart = fn(&str) -> Result<String>;

enum Reader<T: ?Sized> {
    Bytes(ReadBytes<T>),
    List(ReadList<T>),
    Windows(ReadWindow<T>),
    Number(&'static [(&'static str, u64)], fn(&T, At) -> Option<u64>),
    Flag(fn(&T, At) -> bool),
    Test(fn(&str) -> Result<Predicate<T>>),
}

/// A field of transactions of type `T`.
pub(crate) struct Field<T: ?Sized> {
    spec: Spec,
    reader: Reader<T>,
    parts: Option<(NamePart, ReadPart<T>)>,
}

impl<T: ?Sized> Field<T> {
    const fn new(name: &'static str, shape: Option<Shape>, reader: Reader<T>) -> Self {
        let is_window = matches!(shape, Some(Shape::Window));
        let spec = Spec {
            name,
            aliases: &[],
            shape,
            is_frame: false,
            modifier: None,
            snort3_name: None,
            pcre_flags: "",
            directions: [true; 2],
            stage: if is_window { Stage::Body } else { Stage::Line },
            typical_length: if is_window { 8192 } else { 64 },
            has_few_values: false,
            is_lower_case: false,
            lacks: b"",
        };
        Self { spec, reader, parts: None }
    }

    /// A sticky buffer.
    pub const fn bytes(name: &'static str, read: ReadBytes<T>) -> Self {
        Self::new(name, Some(Shape::Single), Reader::Bytes(read))
    }

    /// A part of a message as it was sent, for `frame:NAME`. The name is `PROTOCOL.TYPE`.
    pub const fn frame(name: &'static str, read: ReadBytes<T>) -> Self {
        Self::bytes(name, read).framed()
    }

    /// Makes any buffer a frame. A [list](Self::list) of frames is read at every visit, and each
    /// raises an alert of its own: so hold only those that are new, ask for a visit with
    /// `Entry::revisit`, and drop them in `Content::shown`. None need be kept unless the protocol is
    /// in [`Config::wanted_frames`](crate::Config::wanted_frames).
    pub const fn framed(mut self) -> Self {
        self.spec.is_frame = true;
        self
    }

    /// A sticky buffer with several values: `|message, _, each| message.names().any(each)`.
    pub const fn list(name: &'static str, read: ReadList<T>) -> Self {
        Self::new(name, Some(Shape::Multi), Reader::List(read))
    }

    /// Bodies or files, by an index that counts from 0.
    pub const fn windows(name: &'static str, read: ReadWindow<T>) -> Self {
        Self::new(name, Some(Shape::Window), Reader::Windows(read))
    }

    /// `name:>5`, and the other comparisons.
    pub const fn number(name: &'static str, read: fn(&T, At) -> Option<u64>) -> Self {
        Self::named(name, &[], read)
    }

    /// A number of which some values have names.
    pub const fn named(
        name: &'static str,
        names: &'static [(&'static str, u64)],
        read: fn(&T, At) -> Option<u64>,
    ) -> Self {
        Self::new(name, None, Reader::Number(names, read))
    }

    /// A keyword without an argument.
    pub const fn flag(name: &'static str, read: fn(&T, At) -> bool) -> Self {
        Self::new(name, None, Reader::Flag(read))
    }

    /// A keyword with a syntax of its own.
    pub const fn test(name: &'static str, compile: fn(&str) -> Result<Predicate<T>>) -> Self {
        Self::new(name, None, Reader::Test(compile))
    }

    /// Only a client sends it.
    pub const fn request(mut self) -> Self {
        self.spec.directions = [true, false];
        self
    }

    pub const fn response(mut self) -> Self {
        self.spec.directions = [false, true];
        self
    }

    /// The default is [`Stage::Line`].
    pub const fn ready_at(mut self, stage: Stage) -> Self {
        self.spec.stage = stage;
        self
    }

    pub const fn also(mut self, aliases: &'static [&'static str]) -> Self {
        self.spec.aliases = aliases;
        self
    }

    pub const fn modifier(mut self, name: &'static str, pcre_flags: &'static str) -> Self {
        (self.spec.modifier, self.spec.pcre_flags) = (Some(name), pcre_flags);
        self
    }

    pub const fn in_snort3(mut self, name: &'static str) -> Self {
        self.spec.snort3_name = Some(name);
        self
    }

    pub const fn typically(mut self, length: usize) -> Self {
        self.spec.typical_length = length;
        self
    }

    pub const fn few_values(mut self) -> Self {
        self.spec.has_few_values = true;
        self
    }

    pub const fn lower_case(mut self) -> Self {
        self.spec.is_lower_case = true;
        self
    }

    pub const fn lacking(mut self, bytes: &'static [u8]) -> Self {
        self.spec.lacks = bytes;
        self
    }

    /// Takes its description from the field of the same name among another protocol's.
    pub const fn described_in<U>(mut self, mut fields: &[Field<U>]) -> Self {
        while let [field, rest @ ..] = fields {
            if field.spec.name.eq_ignore_ascii_case(self.spec.name) {
                self.spec = field.spec;
                return self;
            }
            fields = rest;
        }
        panic!("the other protocol has no such field")
    }

    /// Lets an option choose a part of the buffer, as in Snort 3's `http_uri:path`.
    pub const fn parts(mut self, name: NamePart, read: ReadPart<T>) -> Self {
        self.parts = Some((name, read));
        self
    }
}

impl Spec {
    /// The stage from which it can be read, or `None` if `direction` does not have it.
    #[inline]
    pub fn stage_in(&self, direction: Direction) -> Option<Stage> {
        self.directions[direction.index()].then_some(self.stage)
    }
}

/// A protocol's own type of transaction, or `dyn Content` for what all of them have.
pub(crate) trait Downcast: 'static {
    fn of(content: &dyn Content) -> Option<&Self>;
}

impl<T: Content> Downcast for T {
    #[inline]
    fn of(content: &dyn Content) -> Option<&Self> {
        (content as &dyn Any).downcast_ref()
    }
}

impl Downcast for dyn Content {
    fn of(content: &dyn Content) -> Option<&Self> {
        Some(content)
    }
}

/// A field of any protocol.
pub(crate) trait AnyField: Sync {
    fn spec(&self) -> &Spec;
    fn single<'a>(&self, content: &'a dyn Content, at: At<'a>) -> Option<&'a [u8]>;
    fn window<'a>(&self, content: &'a dyn Content, at: At<'a>, index: usize) -> Option<&'a Window>;
    /// Whether `test` holds for any value of a list, or any window.
    fn any(&self, content: &dyn Content, at: At, test: &mut dyn FnMut(Value) -> bool) -> bool;
    /// `None` if it has no parts.
    fn name_part(&self, option: &str) -> Option<Result<String>>;
    fn part<'a>(&self, content: &'a dyn Content, at: At<'a>, part: &str) -> Option<&'a [u8]>;
    fn number(&self, content: &dyn Content, at: At) -> Option<u64>;
    fn compile(&self, argument: &str) -> Result<Predicate<dyn Content>>;
}

impl<T: Downcast + ?Sized> AnyField for Field<T> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn single<'a>(&self, content: &'a dyn Content, at: At<'a>) -> Option<&'a [u8]> {
        if let Reader::Bytes(read) = self.reader { read(T::of(content)?, at) } else { None }
    }

    fn window<'a>(&self, content: &'a dyn Content, at: At<'a>, index: usize) -> Option<&'a Window> {
        let Reader::Windows(read) = self.reader else { return None };
        read(T::of(content)?, at, index)
    }

    fn any(&self, content: &dyn Content, at: At, test: &mut dyn FnMut(Value) -> bool) -> bool {
        T::of(content).is_some_and(|content| match self.reader {
            Reader::List(read) => read(content, at, &mut |bytes| test(Value::whole(bytes))),
            Reader::Windows(read) => (0..)
                .map_while(|index| read(content, at, index))
                .filter_map(Window::value)
                .any(test),
            _ => false,
        })
    }

    fn name_part(&self, option: &str) -> Option<Result<String>> {
        Some(self.parts?.0(option))
    }

    fn part<'a>(&self, content: &'a dyn Content, at: At<'a>, part: &str) -> Option<&'a [u8]> {
        self.parts?.1(T::of(content)?, at, part)
    }

    fn number(&self, content: &dyn Content, at: At) -> Option<u64> {
        match self.reader {
            Reader::Number(_, read) => read(T::of(content)?, at),
            Reader::Flag(read) => Some(read(T::of(content)?, at).into()),
            _ => None,
        }
    }

    fn compile(&self, argument: &str) -> Result<Predicate<dyn Content>> {
        let holds: Predicate<T> = match self.reader {
            Reader::Number(names, read) => {
                let wanted = Comparison::parse_with(argument, |text| named_number(text, names))?;
                Box::new(move |content, at, _| read(content, at).is_some_and(|n| wanted.holds(n)))
            }
            Reader::Flag(read) => Box::new(move |content, at, _| read(content, at)),
            Reader::Test(compile) => compile(argument)?,
            Reader::Bytes(_) | Reader::List(_) | Reader::Windows(_) => Box::new(|_, _, _| false),
        };
        Ok(Box::new(move |content, at, now| T::of(content).is_some_and(|c| holds(c, at, now))))
    }
}

/// The fields of one protocol: a `&[Field<T>]`, or `()`.
pub(crate) trait FieldTable: Sync {
    fn all(&self) -> Vec<&'static dyn AnyField>;
}

impl FieldTable for () {
    fn all(&self) -> Vec<&'static dyn AnyField> {
        Vec::new()
    }
}

impl<T: Downcast + ?Sized> FieldTable for &'static [Field<T>] {
    fn all(&self) -> Vec<&'static dyn AnyField> {
        let fields: &'static [Field<T>] = self;
        fields.iter().map(|field| field as &dyn AnyField).collect()
    }
}

/// For a protocol that shows the rules two types of content.
impl<A: FieldTable, B: FieldTable> FieldTable for (A, B) {
    fn all(&self) -> Vec<&'static dyn AnyField> {
        [self.0.all(), self.1.all()].concat()
    }
}
