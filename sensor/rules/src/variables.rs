//! Variables, and the list syntax of addresses and ports.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::error::excerpt;
use crate::intern::Interner;
use crate::ranges::Set;
use crate::{AddressSet, Cause, PortSet, limits};

/// Suricata's defaults, then the variables that only Snort defines.
const DEFAULTS: &[(&str, &str)] = &[
    ("HOME_NET", "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]"),
    ("EXTERNAL_NET", "!$HOME_NET"),
    ("HTTP_SERVERS", "$HOME_NET"),
    ("SMTP_SERVERS", "$HOME_NET"),
    ("SQL_SERVERS", "$HOME_NET"),
    ("DNS_SERVERS", "$HOME_NET"),
    ("TELNET_SERVERS", "$HOME_NET"),
    ("AIM_SERVERS", "$EXTERNAL_NET"),
    ("DC_SERVERS", "$HOME_NET"),
    ("DNP3_SERVER", "$HOME_NET"),
    ("DNP3_CLIENT", "$HOME_NET"),
    ("MODBUS_CLIENT", "$HOME_NET"),
    ("MODBUS_SERVER", "$HOME_NET"),
    ("ENIP_CLIENT", "$HOME_NET"),
    ("ENIP_SERVER", "$HOME_NET"),
    ("HTTP_PORTS", "80"),
    ("SHELLCODE_PORTS", "!80"),
    ("ORACLE_PORTS", "1521"),
    ("SSH_PORTS", "22"),
    ("DNP3_PORTS", "20000"),
    ("MODBUS_PORTS", "502"),
    ("FILE_DATA_PORTS", "[$HTTP_PORTS,110,143]"),
    ("FTP_PORTS", "21"),
    ("GENEVE_PORTS", "6081"),
    ("VXLAN_PORTS", "4789"),
    ("TEREDO_PORTS", "3544"),
    ("FTP_SERVERS", "$HOME_NET"),
    ("SIP_SERVERS", "$HOME_NET"),
    ("SNMP_SERVERS", "$HOME_NET"),
    ("SSH_SERVERS", "$HOME_NET"),
    ("SIP_PORTS", "[5060,5061,5600]"),
    ("MAIL_PORTS", "[110,143]"),
    ("GTP_PORTS", "[2123,2152,3386]"),
];

type Definitions = BTreeMap<String, String>;

/// Turns the text of a header's field into a shared set.
pub struct Variables {
    definitions: Definitions,
    given: Definitions,
    addresses: Resolved<AddressSet>,
    ports: Resolved<PortSet>,
}

impl Variables {
    /// `given` wins over the defaults and over definitions in rule files.
    pub fn new(given: Definitions) -> Self {
        let given: Definitions = given
            .into_iter()
            .map(|(name, value)| (name.trim().trim_start_matches('$').into(), value))
            .collect();
        let mut definitions: Definitions =
            DEFAULTS.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        definitions.extend(given.clone());
        Self { definitions, given, addresses: Resolved::default(), ports: Resolved::default() }
    }

    /// A definition in a rule file, which holds for the rules after it.
    pub fn define(&mut self, name: &str, value: &str) {
        if !self.given.contains_key(name) {
            self.definitions.insert(name.into(), value.into());
            self.addresses.forget();
            self.ports.forget();
        }
    }

    /// What rule files have defined, in place of the defaults.
    pub fn defined(&self) -> Definitions {
        self.select(|name, is_default| !is_default && !self.given.contains_key(name))
    }

    /// `HOME_NET`, and all that are not at their defaults.
    pub fn notable(&self) -> Definitions {
        self.select(|name, is_default| !is_default || name == "HOME_NET")
    }

    fn select(&self, wanted: impl Fn(&str, bool) -> bool) -> Definitions {
        let mut definitions = self.definitions.clone();
        definitions.retain(|name, value| wanted(name, DEFAULTS.contains(&(name, value))));
        definitions
    }

    /// A mistake in a given variable would skip thousands of rules, so it is refused at once.
    pub fn check_given(&mut self) -> Result<(), Cause> {
        for name in self.given.keys() {
            let as_addresses = self.addresses.variable(name, &self.definitions, &mut Vec::new(), 0);
            let as_ports = self.ports.variable(name, &self.definitions, &mut Vec::new(), 0);
            if let (Err(addresses), Err(ports)) = (as_addresses, as_ports) {
                return Err(if name.contains("PORT") { ports } else { addresses });
            }
        }
        Ok(())
    }

    /// The set, and whether it was written with a negation.
    pub fn addresses(&mut self, text: &str) -> Result<(Arc<AddressSet>, bool), Cause> {
        self.addresses.field(text, &self.definitions)
    }

    pub fn ports(&mut self, text: &str) -> Result<Arc<PortSet>, Cause> {
        Ok(self.ports.field(text, &self.definitions)?.0)
    }
}

#[derive(Default)]
struct Resolved<S> {
    fields: HashMap<Box<str>, (Arc<S>, bool)>,
    /// Remembered so that variables which use each other many times take linear time.
    variables: HashMap<Box<str>, (S, bool)>,
    shared: Interner<S>,
}

impl<S: Set> Resolved<S> {
    fn forget(&mut self) {
        self.fields = HashMap::new();
        self.variables = HashMap::new();
    }

    fn field(&mut self, text: &str, definitions: &Definitions) -> Result<(Arc<S>, bool), Cause> {
        if let Some(set) = self.fields.get(text) {
            return Ok(set.clone());
        }
        let (set, negated) = self.list(text, definitions, &mut Vec::new(), 0)?;
        if set == S::default() {
            return Err(Cause::EmptySet(excerpt(text)));
        }
        let set = (self.shared.share(Arc::new(set)), negated);
        self.fields.insert(text.into(), set.clone());
        Ok(set)
    }

    /// The plain items less the negated ones, in whatever order; with negated items alone, the rest of their kind.
    fn list(
        &mut self,
        text: &str,
        definitions: &Definitions,
        open: &mut Vec<String>,
        depth: usize,
    ) -> Result<(S, bool), Cause> {
        if depth > limits::NESTING {
            return Err(Cause::TooDeep);
        }
        let (mut included, mut excluded, mut any_negated) = (Vec::new(), Vec::new(), false);
        for item in items(text)? {
            let plain = item.trim_start_matches(|c: char| c == '!' || c.is_whitespace());
            let negated = item[..item.len() - plain.len()].matches('!').count() % 2 == 1;
            let (set, negated_within) = if let Some(inner) =
                plain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'))
            {
                self.list(inner, definitions, open, depth + 1)?
            } else if let Some(name) = plain.strip_prefix('$') {
                self.variable(name, definitions, open, depth + 1)?
            } else if plain.eq_ignore_ascii_case("any") {
                (S::default().complement(), false)
            } else {
                (S::parse_item(plain)?, false)
            };
            any_negated |= negated || negated_within;
            if negated { &mut excluded } else { &mut included }.push(set);
        }
        let all =
            if included.is_empty() { S::union(&excluded).universe() } else { S::union(&included) };
        excluded.push(all.complement());
        Ok((S::union(&excluded).complement(), any_negated))
    }

    fn variable(
        &mut self,
        name: &str,
        definitions: &Definitions,
        open: &mut Vec<String>,
        depth: usize,
    ) -> Result<(S, bool), Cause> {
        if let Some(set) = self.variables.get(name) {
            return Ok(set.clone());
        }
        if open.iter().any(|outer| outer == name) {
            return Err(Cause::CircularVariable(excerpt(name)));
        }
        let value = definitions.get(name).ok_or_else(|| Cause::UndefinedVariable(excerpt(name)))?;
        open.push(name.into());
        let set = self
            .list(value.trim().trim_matches(['"', '\'']), definitions, open, depth)
            .map_err(|cause| match cause {
                Cause::InVariable(..) | Cause::TooDeep => cause,
                _ => Cause::InVariable(excerpt(name), cause.into()),
            })?;
        open.pop();
        self.variables.insert(name.into(), set.clone());
        Ok(set)
    }
}

/// Splits at the commas outside brackets, and at the spaces that Snort 3 puts in their place. Never empty.
fn items(list: &str) -> Result<Vec<&str>, Cause> {
    let unpaired = || Cause::Brackets(excerpt(list));
    let (mut items, mut start, mut depth, mut last) = (Vec::new(), 0, 0usize, ',');
    for (at, character) in list.char_indices() {
        let spaced = character.is_whitespace() && !matches!(last, '!' | '-');
        match character {
            '[' => depth += 1,
            ']' => depth = depth.checked_sub(1).ok_or_else(unpaired)?,
            _ if depth == 0
                && (character == ',' || (spaced && !list[at..].trim_start().starts_with('-'))) =>
            {
                items.push(list[start..at].trim());
                start = at + character.len_utf8();
            }
            _ => {}
        }
        last = if character.is_whitespace() { '!' } else { character };
    }
    items.push(list[start..].trim());
    items.retain(|item| !item.is_empty());
    match (depth, items.is_empty()) {
        (0, false) => Ok(items),
        (0, true) => Err(Cause::EmptySet("[]".into())),
        _ => Err(unpaired()),
    }
}
