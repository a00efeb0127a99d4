//! Tells Snort 3's rules from those of Suricata and Snort 2.

use serde::{Deserialize, Serialize};

use crate::{Keyword, Rule};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Dialect {
    /// Also Snort 2: `http_uri` and its kin modify the content before them.
    Suricata,
    /// `http_uri` and its kin choose the buffer for what follows.
    Snort3,
}

/// Modifiers in Snort 2, and sticky buffers in Snort 3.
fn is_two_faced(name: &str) -> bool {
    matches!(
        name.strip_prefix("http_"),
        Some(
            "uri"
                | "raw_uri"
                | "header"
                | "raw_header"
                | "method"
                | "cookie"
                | "raw_cookie"
                | "client_body"
                | "stat_code"
                | "stat_msg"
        )
    )
}

fn only_in_snort3(Keyword { name, argument }: Keyword<'_>) -> bool {
    match name {
        "content" => {
            !argument.ends_with('"')
                && argument.rsplit_once('"').is_some_and(|(_, rest)| rest.contains(','))
        }
        "service" | "bufferlen" | "raw_data" | "regex" | "js_data" | "vba_data" | "ber_data"
        | "ber_skip" | "http_param" | "http_raw_body" | "http_raw_request" | "http_raw_status"
        | "http_trailer" | "http_raw_trailer" | "http_true_ip" | "http_version"
        | "http_version_match" | "http_header_test" | "http_num_headers" => true,
        _ => !argument.is_empty() && is_two_faced(name),
    }
}

fn never_in_snort3(Keyword { name, argument }: Keyword<'_>) -> bool {
    match name {
        "nocase" | "depth" | "offset" | "distance" | "within" | "fast_pattern" | "rawbytes"
        | "startswith" | "endswith" | "uricontent" | "urilen" | "bsize" | "dns_query"
        | "tls_sni" | "http_host" | "http_user_agent" | "http_server_body"
        | "app-layer-protocol" | "app-layer-event" => true,
        "pcre" => argument
            .rsplit_once('/')
            .is_some_and(|(_, flags)| flags.contains(|c| "UIPQHDMCKSYVWZ".contains(c))),
        _ => name.contains('.'),
    }
}

/// The dialect that a rule's own keywords show, if any.
pub fn recognise(rule: &Rule) -> Option<Dialect> {
    // A modifier needs a content before it; a sticky buffer needs a test after it.
    let (mut content_before, mut awaits_test, mut sticky) = (false, false, false);
    for keyword in rule.keywords() {
        if only_in_snort3(keyword) {
            return Some(Dialect::Snort3);
        }
        if never_in_snort3(keyword) {
            return Some(Dialect::Suricata);
        }
        match keyword.name {
            "content" => (content_before, awaits_test) = (true, false),
            "pcre" | "isdataat" | "base64_decode" | "byte_test" | "byte_jump" | "byte_extract" => {
                awaits_test = false
            }
            name if is_two_faced(name) => {
                sticky |= !content_before;
                (content_before, awaits_test) = (false, true);
            }
            _ => {}
        }
    }
    if sticky {
        Some(Dialect::Snort3)
    } else if awaits_test || rule.metadata().any(|(key, _)| matches!(key, "service" | "created_at"))
    {
        Some(Dialect::Suricata)
    } else {
        None
    }
}

/// Gives each rule of one file its dialect. A rule that shows none goes by its nearest neighbours that do, which
/// suits files joined from several sets, and where they disagree by the file's majority.
pub fn decide(rules: &mut [Rule], shown: &[Option<Dialect>]) {
    let count = |dialect| shown.iter().filter(|shown| **shown == Some(dialect)).count();
    let majority = if count(Dialect::Snort3) > count(Dialect::Suricata) {
        Dialect::Snort3
    } else {
        Dialect::Suricata
    };
    let mut before = None;
    let mut start = 0;
    for (at, &after) in
        shown.iter().enumerate().filter(|(_, shown)| shown.is_some()).chain([(shown.len(), &None)])
    {
        let between = match (before, after) {
            (Some(before), Some(after)) if before != after => majority,
            _ => before.or(after).unwrap_or(majority),
        };
        rules[start..at].iter_mut().for_each(|rule| rule.dialect = between);
        if let Some(dialect) = after {
            rules[at].dialect = dialect;
        }
        (before, start) = (after, at + 1);
    }
}
