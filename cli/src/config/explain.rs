//! Config errors in the user's words.

use serde_yaml_ng::Value;

use super::document::DEFAULTS;

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub key: String,
    message: String,
}

impl From<serde_path_to_error::Error<serde_yaml_ng::Error>> for Fault {
    fn from(error: serde_path_to_error::Error<serde_yaml_ng::Error>) -> Self {
        let key = error.path().to_string();
        let cause = without_location(error.inner());
        // The parser puts its own idea of the key in front.
        let cause = match cause.split_once(": ") {
            Some((prefix, rest)) if key.starts_with(prefix) => rest,
            _ => &cause,
        };
        // Serde names the offender and then the choices, each between backticks.
        let quoted: Vec<&str> = cause.split('`').skip(1).step_by(2).collect();
        let message = match quoted.split_first() {
            Some((name, choices)) if cause.starts_with("unknown field") => {
                unknown_key(&key, name, choices)
            }
            Some((name, choices)) if cause.starts_with("unknown variant") => {
                format!("{key}: `{name}` is not one of {}", choices.join(", "))
            }
            _ => format!("{key}: {}", plain_words(cause)),
        };
        Self { key, message }
    }
}

pub fn check_log_types(selection: &weir_eve::Selection) -> Result<(), Fault> {
    let mut types = weir_engine::log_types();
    types.push("stats");
    // Alerts are always written, but a list that was copied from suricata.yaml names them.
    let is_unknown = |name: &&str| *name != "alert" && !types.contains(name);
    let Some(name) = selection.named().find(is_unknown) else { return Ok(()) };
    let advice = match types.iter().find(|known| likeness(name, known) >= 0.7) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("there are all, none, {}", types.join(", ")),
    };
    let message = format!("logs.types: `{name}` is not a type of record; {advice}");
    Err(Fault { key: "logs.types".into(), message })
}

/// The line and the cause of an error in the YAML itself.
pub fn syntax(text: &str, error: &serde_yaml_ng::Error) -> (Option<usize>, String) {
    let line = error.location().map(|location| location.line());
    let cause = if line.is_some_and(|line| weir_rules::text::is_tabbed(text, line)) {
        weir_rules::text::NO_TABS.to_owned()
    } else {
        plain_words(&without_location(error))
    };
    (line, cause)
}

fn without_location(error: &serde_yaml_ng::Error) -> String {
    let text = error.to_string();
    match error.location() {
        Some(at) => text.replacen(&format!(" at line {} column {}", at.line(), at.column()), "", 1),
        None => text,
    }
}

fn plain_words(cause: &str) -> String {
    let cause = cause.trim_start_matches("invalid type: ").trim_start_matches("invalid value: ");
    let Some((found, expected)) = cause.rsplit_once(", expected ") else { return cause.to_owned() };
    let expected = match expected {
        "u8" => "a whole number up to 255",
        "u16" => "a whole number up to 65535",
        "u32" | "u64" | "usize" | "i8" | "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list, such as [a, b]",
        "a duration" => "a duration with its unit, such as 30s",
        _ if expected.starts_with("a nonzero") => "a whole number above 0",
        _ if expected.starts_with("struct ") || expected.contains("mapping") => {
            "lines of `key: value`"
        }
        _ => expected,
    };
    format!("expected {expected}, not {}", found.replace("unit value", "nothing"))
}

fn unknown_key(key: &str, name: &str, siblings: &[&str]) -> String {
    let section = key.strip_suffix(name).unwrap_or_default();
    let mut everywhere = Vec::new();
    list_keys(&DEFAULTS, "", &mut everywhere);
    let beside = siblings.iter().map(|sibling| (format!("{section}{sibling}"), 0.1));
    let elsewhere = everywhere.into_iter().map(|other| (other, 0.0));
    let nearest = beside
        .chain(elsewhere)
        .map(|(other, bonus)| (likeness(name, &other) + bonus, other))
        .filter(|(likeness, other)| *likeness >= 0.6 && other != key)
        .reduce(|best, next| if next.0 > best.0 { next } else { best });
    match nearest {
        Some((_, other)) => format!("unknown key `{key}`; did you mean `{other}`?"),
        None => format!("unknown key `{key}`; the keys there are {}", siblings.join(", ")),
    }
}

fn likeness(name: &str, key: &str) -> f64 {
    let name = name.to_lowercase().replace(['-', '.'], "_");
    let last = key.rsplit('.').next().unwrap_or(key);
    let to = |other: &str| strsim::normalized_damerau_levenshtein(&name, other);
    to(last).max(to(&key.replace('.', "_")))
}

/// Every dotted key under `value`, sections included.
pub fn list_keys(value: &Value, prefix: &str, keys: &mut Vec<String>) {
    for (name, inner) in value.as_mapping().into_iter().flatten() {
        if let Some(name) = name.as_str() {
            keys.push(format!("{prefix}{name}"));
            list_keys(inner, &format!("{prefix}{name}."), keys);
        }
    }
}
