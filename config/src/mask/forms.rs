//! The ways in which programs print a secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::MIN_SECRET_BYTES;
use super::needles::squeeze;

/// The punctuation that common percent-encoders leave alone: RFC 3986, JavaScript's
/// `encodeURIComponent`, Python's `quote`, HTML forms, and Go for userinfo and for a path segment.
const UNRESERVED: [&str; 6] = ["-._~", "-._~!*'()", "-._~/", "-._*", "-._~$&+,;=", "-._~$&+=:@"];

/// Every form of `secret`; none if it is too short to mask.
pub(super) fn of(secret: &str) -> Vec<String> {
    let is_long_enough = |text: &&str| squeeze(text).len() >= MIN_SECRET_BYTES;
    // A file's last line break may or may not be part of what gets encoded.
    let wholes = [secret, secret.trim()].into_iter().filter(is_long_enough);
    let lines = secret.lines().map(str::trim).filter(is_long_enough);
    let mut forms = Vec::new();
    for whole in wholes.clone() {
        forms.extend(base64(whole.as_bytes()));
        forms.extend(percent_encoded(whole));
    }
    for text in wholes.chain(lines) {
        forms.push(text.to_owned());
        forms.extend(json_escaped(text));
    }
    forms
}

/// Base64 works on groups of three bytes, so a secret looks different after each of 0, 1 and 2
/// other bytes. The characters at its edges depend on its neighbours, and are left out, except
/// where the secret comes last and there are none.
fn base64(secret: &[u8]) -> Vec<String> {
    let mut forms = Vec::new();
    for lead in 0..3_usize {
        let encoded = STANDARD.encode([&[0, 0][..lead], secret].concat());
        let (start, end) = ((lead * 8).div_ceil(6), (lead + secret.len()) * 8 / 6);
        let to_the_end = &encoded[start..];
        for form in [&encoded[start..end], to_the_end.trim_end_matches('='), to_the_end] {
            forms.extend([form.to_owned(), form.replace('+', "-").replace('/', "_")]);
        }
    }
    forms
}

/// As the standard requires, and with what Go, Python and PHP escape besides.
fn json_escaped(secret: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(secret).to_string();
    let minimal = &quoted[1..quoted.len() - 1];
    let escaping = |is_escaped: fn(char) -> bool| {
        replace_chars(minimal, is_escaped, |c| {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        })
    };
    let ascii = escaping(|c| !c.is_ascii());
    [minimal.to_owned(), escaping(|c| "<>&".contains(c)), ascii.replace('/', "\\/"), ascii]
}

fn percent_encoded(secret: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for unreserved in UNRESERVED {
        let is_escaped = |c: char| !c.is_ascii_alphanumeric() && !unreserved.contains(c);
        for case in [str::to_ascii_uppercase, str::to_ascii_lowercase] {
            let form = replace_chars(secret, is_escaped, |c| {
                c.to_string().bytes().map(|byte| case(&format!("%{byte:02x}"))).collect()
            });
            forms.extend([form.replace("%20", "+"), form]);
        }
    }
    forms
}

fn replace_chars(
    text: &str,
    is_replaced: impl Fn(char) -> bool,
    replacement: impl Fn(char) -> String,
) -> String {
    let mut replaced = String::with_capacity(text.len());
    for c in text.chars() {
        if is_replaced(c) { replaced += &replacement(c) } else { replaced.push(c) }
    }
    replaced
}
