//! One rule's text to a [`Rule`].

mod requires;
pub mod typography;

use std::borrow::Cow;
use std::sync::Arc;

use crate::error::excerpt;
use crate::intern::Interner;
use crate::state::number;
use crate::tokens::{self, Options};
use crate::variables::Variables;
use crate::{
    Action, Cause, Class, Dialect, Endpoint, Flowbit, Flowint, Keyword, Rate, Rule, RuleId, State,
    Tag, Target, Threshold, Xbit, dialect, limits, syntax,
};

pub fn action(word: &str) -> Result<Action, Cause> {
    const ACTIONS: [(&str, Action); 10] = [
        ("alert", Action::Alert),
        ("config", Action::Alert),
        ("pass", Action::Pass),
        ("drop", Action::Drop),
        ("sdrop", Action::Drop),
        ("block", Action::Drop),
        ("reject", Action::Reject),
        ("rejectsrc", Action::Reject),
        ("rejectdst", Action::Reject),
        ("rejectboth", Action::Reject),
    ];
    let (verb, scope) =
        word.split_once(':').map_or((word, None), |(verb, scope)| (verb, Some(scope)));
    let found = ACTIONS.iter().find(|(name, _)| verb.eq_ignore_ascii_case(name));
    match (found, scope) {
        (Some(&(_, action)), None) => Ok(action),
        (Some(&(_, action)), Some("packet" | "flow")) if action != Action::Alert => Ok(action),
        _ => Err(Cause::UnknownAction(excerpt(word))),
    }
}

pub fn has_arrow(text: &str) -> bool {
    text.split_whitespace().any(|word| matches!(word, "->" | "<>" | "=>"))
}

/// The value of a numeric option, found without parsing, so that a broken rule can be named.
pub fn find_number(text: &str, name: &str) -> Option<u32> {
    text.rmatch_indices(name).find_map(|(at, _)| {
        let starts_option =
            text[..at].ends_with(|c: char| c == ';' || c == '(' || c.is_whitespace());
        let value = text[at + name.len()..]
            .trim_start()
            .strip_prefix(':')
            .filter(|_| starts_option)?
            .trim_start();
        value[..value.bytes().take_while(u8::is_ascii_digit).count()].parse().ok()
    })
}

pub struct Parser {
    pub variables: Variables,
    texts: Interner<str>,
    classes: hashbrown::HashMap<String, Arc<Class>>,
    stateless: Arc<State>,
    /// Reused from rule to rule.
    keywords: String,
}

/// A rule's options, while they are read.
#[derive(Default)]
struct Body<'a> {
    sid: Option<u32>,
    gid: Option<u32>,
    rev: Option<u32>,
    priority: Option<u8>,
    msg: Option<String>,
    class: Option<&'a str>,
    target: Option<Target>,
    noalert: bool,
    state: State,
    references: String,
    metadata: Cow<'a, str>,
}

impl Parser {
    pub fn new(variables: Variables) -> Self {
        let (texts, classes, stateless) = Default::default();
        Self { variables, texts, classes, stateless, keywords: String::new() }
    }

    /// The rule, and the dialect that it shows. Its dialect and its class's details are filled in later.
    pub fn rule(
        &mut self,
        text: &str,
        file: &Arc<str>,
        line: u32,
    ) -> Result<(Rule, Option<Dialect>), Cause> {
        let action =
            action(text.split(|c: char| c.is_whitespace() || c == '(').next().unwrap_or(text))?;
        let (fields, options) = tokens::header(text)?;
        let (protocol, ends) = match fields[..] {
            [_, protocol] => (protocol, ["any", "any", "->", "any", "any"]),
            [_, protocol, a, b, arrow, c, d] => (protocol, [a, b, arrow, c, d]),
            [_] => {
                return Err(Cause::Unsupported("a rule for one of Snort's built-in events".into()));
            }
            _ => return Err(Cause::Header),
        };
        let bidirectional = match ends[2] {
            "->" | "=>" => false,
            "<>" => true,
            other => return Err(Cause::Arrow(excerpt(other))),
        };
        let body = self.body(options)?;
        // Its test is in a compiled library; the text alone would match everything.
        if body.gid == Some(3)
            && self.keywords.split_terminator('\n').all(|keyword| keyword.starts_with("flow:"))
        {
            return Err(Cause::Unsupported(
                "the stub of one of Snort's shared object rules".into(),
            ));
        }
        let (protocol, hook) = protocol.split_once(':').unwrap_or((protocol, ""));
        let scope = fields[0].split_once(':').filter(|_| action == Action::Pass);
        for (name, argument) in [
            (Keyword::HOOK, Some(hook).filter(|hook| !hook.is_empty())),
            (Keyword::PASS_SCOPE, scope.map(|(_, scope)| scope)),
            (Keyword::TRANSACTIONAL, (ends[2] == "=>").then_some("")),
        ] {
            self.keywords.extend(argument.into_iter().flat_map(|it| [name, ":", it, "\n"]));
        }
        let is_silent = ["sdrop", "config"].iter().any(|word| fields[0].eq_ignore_ascii_case(word));
        let (source, negates_source) = self.endpoint(ends[0], ends[1])?;
        let (destination, negates_destination) = self.endpoint(ends[3], ends[4])?;
        let rule = Rule {
            id: RuleId { gid: body.gid.unwrap_or(1), sid: body.sid.ok_or(Cause::NoSid)? },
            rev: body.rev.unwrap_or(0),
            file: file.clone(),
            line,
            dialect: Dialect::Suricata,
            action,
            protocol: self.texts.text(&lower_case(protocol)),
            source,
            destination,
            negates_addresses: negates_source || negates_destination,
            bidirectional,
            msg: body.msg.unwrap_or_default().into(),
            class: body.class.map(|name| self.class(name)),
            target: body.target,
            noalert: body.noalert || is_silent,
            state: if body.state == *self.stateless {
                self.stateless.clone()
            } else {
                Arc::new(body.state)
            },
            priority: body.priority,
            keywords: self.keywords.as_str().into(),
            references: self.texts.text(&body.references),
            metadata: self.texts.text(&body.metadata),
            lists: None,
        };
        let shown =
            if fields.len() == 2 { Some(Dialect::Snort3) } else { dialect::recognise(&rule) };
        Ok((rule, shown))
    }

    fn endpoint(&mut self, addresses: &str, ports: &str) -> Result<(Endpoint, bool), Cause> {
        let (addresses, negated) = self.variables.addresses(addresses)?;
        Ok((Endpoint { addresses, ports: self.variables.ports(ports)? }, negated))
    }

    fn class(&mut self, name: &str) -> Arc<Class> {
        self.classes.entry_ref(name).or_insert_with(|| Arc::new(Class::unknown(name))).clone()
    }

    fn body<'a>(&mut self, options: &'a str) -> Result<Body<'a>, Cause> {
        let mut body = Body::default();
        let one_line = memchr::memchr(b'\n', options.as_bytes()).is_none();
        self.keywords.clear();
        for (index, option) in Options::new(options).enumerate() {
            let Keyword { name, argument } = option?;
            if index == limits::RULE_OPTIONS {
                return Err(Cause::TooManyOptions);
            }
            let name = lower_case(name);
            if body.describe(&name, argument)? || body.remember(&name, argument)? {
                continue;
            }
            self.keywords.push_str(&name);
            if !argument.is_empty() {
                self.keywords.push(':');
                self.keywords.push_str(&if one_line {
                    argument.into()
                } else {
                    unfold(&name, argument)?
                });
            }
            self.keywords.push('\n');
        }
        Ok(body)
    }
}

pub fn lower_case(word: &str) -> Cow<'_, str> {
    if word.bytes().any(|byte| byte.is_ascii_uppercase()) {
        word.to_ascii_lowercase().into()
    } else {
        word.into()
    }
}

/// An argument on one line. Within quotes a line break could stand for a space or for nothing.
fn unfold<'a>(name: &str, argument: &'a str) -> Result<Cow<'a, str>, Cause> {
    if argument.contains('"') && syntax::unquote(argument)?.text.contains('\n') {
        return Err(Cause::BrokenLine(excerpt(name)));
    }
    Ok(argument.replace('\n', " ").into())
}

fn once<T>(slot: &mut Option<T>, keyword: &'static str, value: T) -> Result<(), Cause> {
    slot.replace(value).map_or(Ok(()), |_| Err(Cause::Repeated(keyword)))
}

impl<'a> Body<'a> {
    /// Takes the option if it only describes the rule.
    fn describe(&mut self, name: &str, argument: &'a str) -> Result<bool, Cause> {
        match name {
            "msg" => once(&mut self.msg, "msg", message(argument)?)?,
            "sid" => {
                once(&mut self.sid, "sid", number::<std::num::NonZeroU32>("sid", argument)?.get())?
            }
            "gid" => once(&mut self.gid, "gid", number("gid", argument)?)?,
            "rev" => once(&mut self.rev, "rev", number("rev", argument)?)?,
            "priority" => self.priority = Some(number("priority", argument)?),
            "classtype" => self.class = Some(one_word("classtype", argument)?),
            "target" => self.target = Some(target(argument)?),
            "reference" => {
                self.references.extend(swallows_nothing("reference", argument)?.split('\n'));
                self.references.push('\n');
            }
            "metadata" if self.metadata.is_empty() => {
                self.metadata = swallows_nothing("metadata", argument)?.into()
            }
            "metadata" => {
                self.metadata.to_mut().extend([",", swallows_nothing("metadata", argument)?])
            }
            "requires" => return Ok(!requires::check(argument)?),
            "rem" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Takes the option if it keeps state.
    fn remember(&mut self, name: &str, argument: &str) -> Result<bool, Cause> {
        let state = &mut self.state;
        match name {
            "noalert" => self.noalert = true,
            "alert" => self.noalert = false,
            "flowbits" | "xbits" | "hostbits" if argument.eq_ignore_ascii_case("noalert") => {
                self.noalert = true
            }
            "flowbits" => state.flowbits.extend(Flowbit::parse(argument)?),
            "flowint" => state.flowints.push(Flowint::parse(argument)?),
            "xbits" => match Flowbit::parse_in_transaction(argument)? {
                Some(bit) => state.flowbits.push(bit),
                None => state.xbits.push(Xbit::parse_xbits(argument)?),
            },
            "hostbits" => state.xbits.push(Xbit::parse_hostbits(argument)?),
            "threshold" => {
                state.threshold.take_if(|earlier| earlier.passes_all());
                once(&mut state.threshold, "threshold", Threshold::parse(argument)?)?;
            }
            "detection_filter" => {
                once(&mut state.detection_filter, "detection_filter", Rate::parse(argument)?)?
            }
            "tag" => state.tags.push(Tag::parse(argument)?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn message(argument: &str) -> Result<String, Cause> {
    let quoted = syntax::unquote(argument)?;
    // `msg:"a" content:"b";` would otherwise load without its content.
    if !quoted.rest.is_empty() || (quoted.text.contains(":\"") && quoted.text.contains("\" ")) {
        return Err(Cause::OptionName(excerpt(argument)));
    }
    let text = syntax::unescape(quoted.text);
    Ok(if text.contains('\n') {
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    } else {
        text
    })
}

/// Free text hides a missing semicolon, and with it the next option.
fn swallows_nothing<'a>(keyword: &'static str, argument: &'a str) -> Result<&'a str, Cause> {
    if memchr::memchr_iter(b':', argument.as_bytes())
        .any(|at| argument[at + 1..].starts_with(['"', '!']))
    {
        return Err(Cause::argument(keyword, "a semicolon before the next option", argument));
    }
    Ok(argument)
}

fn one_word<'a>(keyword: &'static str, argument: &'a str) -> Result<&'a str, Cause> {
    let word = argument.trim_matches('"');
    let plain =
        !word.is_empty() && !word.bytes().any(|byte| byte.is_ascii_whitespace() || byte == b':');
    if plain { Ok(word) } else { Err(Cause::argument(keyword, "one word", argument)) }
}

fn target(argument: &str) -> Result<Target, Cause> {
    match argument {
        "src_ip" => Ok(Target::Source),
        "dest_ip" | "dst_ip" => Ok(Target::Destination),
        _ => Err(Cause::argument("target", "src_ip or dest_ip", argument)),
    }
}
