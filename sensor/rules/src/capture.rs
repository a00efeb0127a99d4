//! The groups of a `pcre` whose text is kept in a variable.

use memchr::memchr_iter;

/// How long a captured text lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CaptureScope {
    Flow,
    Packet,
    /// It is only shown, in the alert of the rule that took it.
    Alert,
}

const SCOPES: [(&str, CaptureScope); 3] =
    [("flow", CaptureScope::Flow), ("pkt", CaptureScope::Packet), ("alert", CaptureScope::Alert)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capture<'a> {
    pub scope: CaptureScope,
    pub name: &'a str,
    /// The group's name, as in `(?P<flow_user>..)`. Without one, the nth capture takes the nth group.
    pub group: Option<&'a str>,
}

impl<'a> Capture<'a> {
    /// In the argument of `pcre`: those listed behind its flags, or else its named groups.
    pub fn all_in(argument: &'a str) -> Vec<Self> {
        let (expression, list) = split(argument.trim_end_matches('"'));
        if !list.is_empty() {
            return list.split(',').filter_map(|item| Self::parse(item, ':')).collect();
        }
        let openings = memchr_iter(b'<', expression.as_bytes());
        let named =
            openings.filter(|&at| ["(?P", "(?"].iter().any(|it| expression[..at].ends_with(it)));
        named
            .filter_map(|at| {
                let group = expression[at + 1..].split_once('>')?.0;
                Some(Self { group: Some(group), ..Self::parse(group, '_')? })
            })
            .collect()
    }

    fn parse(text: &'a str, separator: char) -> Option<Self> {
        let (scope, name) = text.trim().split_once(separator)?;
        let &(_, scope) = SCOPES.iter().find(|(word, _)| *word == scope)?;
        Some(Self { scope, name: name.trim(), group: None }).filter(|it| !it.name.is_empty())
    }
}

/// `/(a)/i, flow:x/y` as the expression with its flags, and the list of captures.
pub(crate) fn split(text: &str) -> (&str, &str) {
    let begins_list = |&comma: &usize| {
        let before = text[..comma].trim_end().trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let is_capture = |item| Capture::parse(item, ':').is_some();
        before.len() > 2 && before.ends_with('/') && text[comma + 1..].split(',').all(is_capture)
    };
    let comma = memchr_iter(b',', text.as_bytes()).find(begins_list);
    comma.map_or((text, ""), |comma| (&text[..comma], &text[comma + 1..]))
}
