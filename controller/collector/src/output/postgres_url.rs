//! Takes libpq's TLS parameters out of a connection string, since the client refuses most of them.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// None: the string does not say.
    pub required: Option<bool>,
    /// None: the system's certificates.
    pub root_file: Option<PathBuf>,
}

/// Returns the rest of a URL, or of a list of `key=value`. The error names no secret.
pub fn split(text: &str) -> Result<(String, Tls), String> {
    let is_url = ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme));
    let (head, parameters) = if is_url { url_parameters(text) } else { ("", keywords(text)) };
    let (mut tls, mut rest) = (Tls::default(), Vec::new());
    for Parameter { key, value, text } in parameters {
        match (key, value.as_str()) {
            ("sslmode", "require" | "verify-ca" | "verify-full") => tls.required = Some(true),
            ("sslmode", "disable") => tls.required = Some(false),
            ("sslmode", "allow" | "prefer") => {}
            ("sslmode", _) => {
                let modes = "disable, allow, prefer, require, verify-ca or verify-full";
                return Err(format!("sslmode must be {modes}"));
            }
            ("sslrootcert", "") => {}
            ("sslrootcert", file) => {
                tls.root_file = (file != "system").then(|| file.into());
                tls.required.get_or_insert(true);
            }
            _ => rest.push(text),
        }
    }
    let rest = match (is_url, rest.is_empty()) {
        (true, true) => head.to_owned(),
        (true, false) => format!("{head}?{}", rest.join("&")),
        (false, _) => rest.join(" "),
    };
    Ok((rest, tls))
}

struct Parameter<'a> {
    key: &'a str,
    value: String,
    /// As it was written.
    text: &'a str,
}

fn url_parameters(url: &str) -> (&str, Vec<Parameter<'_>>) {
    // The client lets a password hold a bare question mark.
    let host = url.find('@').filter(|at| !url[..*at].contains("?ssl")).unwrap_or(0);
    let Some(mark) = url[host..].find('?').map(|mark| host + mark) else {
        return (url, Vec::new());
    };
    let parameters = url[mark + 1..].split('&').filter(|text| !text.is_empty()).map(|text| {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        Parameter { key, value: percent_decode_str(value).decode_utf8_lossy().into_owned(), text }
    });
    (&url[..mark], parameters.collect())
}

/// A value may be in single quotes, and a backslash escapes any character.
fn keywords(mut text: &str) -> Vec<Parameter<'_>> {
    let mut parameters = Vec::new();
    while let Some((key, after)) = text.split_once('=') {
        let quoted = after.trim_start().strip_prefix('\'');
        let (mut value, mut rest) = (String::new(), quoted.unwrap_or(after.trim_start()).chars());
        let is_end = |c: &char| if quoted.is_some() { *c == '\'' } else { c.is_whitespace() };
        while let Some(c) = rest.next().filter(|c| !is_end(c)) {
            value.extend(if c == '\\' { rest.next() } else { Some(c) });
        }
        let whole;
        (whole, text) = text.split_at(text.len() - rest.as_str().len());
        parameters.push(Parameter { key: key.trim(), value, text: whole.trim_start() });
    }
    // The client says what is wrong with it.
    let stray = Some(text.trim()).filter(|text| !text.is_empty());
    parameters.extend(stray.map(|text| Parameter { key: "", value: String::new(), text }));
    parameters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_parameters_are_taken_out_and_the_rest_is_left() {
        for (text, rest, required, root_file) in [
            ("postgres://a:b?c@db/x", "postgres://a:b?c@db/x", None, None),
            ("postgres://db/x?sslmode=verify-full", "postgres://db/x", Some(true), None),
            (
                "postgres://db?sslrootcert=/a%20b@c&port=1",
                "postgres://db?port=1",
                Some(true),
                Some("/a b@c"),
            ),
            ("postgres://db?sslrootcert=system", "postgres://db", Some(true), None),
            (
                "postgres://db?sslrootcert=a&sslmode=disable",
                "postgres://db",
                Some(false),
                Some("a"),
            ),
            (
                r"password='sslmode=\' x' sslrootcert = 'a b'",
                r"password='sslmode=\' x'",
                Some(true),
                Some("a b"),
            ),
            ("sslmode=verify-ca host=db oops", "host=db  oops", Some(true), None),
        ] {
            let tls = Tls { required, root_file: root_file.map(PathBuf::from) };
            assert_eq!(split(text), Ok((rest.to_owned(), tls)), "{text}");
        }
        assert!(split("postgres://db?sslmode=verify").is_err());
    }
}
