//! Turns a file, however an editor saved it, into the plain text that the parser expects.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;

use super::Flaw;

/// Real files are a few kilobytes.
pub(crate) const MAX_FILE_BYTES: usize = 4 << 20;

/// The parser scans a whole document before it checks the depth, in time that grows with the
/// square of the open brackets. This rough count, which sees those in strings too, comes first.
const MAX_OPEN_BRACKETS: usize = 1_000;

pub(super) fn decode(bytes: &[u8]) -> Result<String, Flaw> {
    if bytes.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(Flaw::new(1, format!("the file is larger than the limit of {limit} MiB")));
    }
    let (text, is_intact) = to_unicode(bytes);
    let text = with_unix_lines(&text);
    let mut open_brackets = 0_usize;
    for (line, content) in (1..).zip(text.lines()) {
        for c in content.chars() {
            match c {
                '[' | '{' => open_brackets += 1,
                ']' | '}' => open_brackets = open_brackets.saturating_sub(1),
                char::REPLACEMENT_CHARACTER if !is_intact => {
                    return Err(Flaw::new(line, "this is not UTF-8 text; save the file as UTF-8"));
                }
                // The parser refuses these too, but without a line.
                _ if c.is_control() && !matches!(c, '\t' | '\u{85}') => {
                    let code = u32::from(c);
                    return Err(Flaw::new(line, format!("remove control character U+{code:04X}")));
                }
                _ => {}
            }
            if open_brackets > MAX_OPEN_BRACKETS {
                return Err(Flaw::new(line, super::parse::TOO_DEEP));
            }
        }
    }
    Ok(join_json_surrogates(text))
}

/// Whatever can be read of a file that may have been refused.
pub(crate) fn decode_lossy(bytes: &[u8]) -> String {
    with_unix_lines(&to_unicode(&bytes[..bytes.len().min(MAX_FILE_BYTES)]).0)
}

/// The text, and whether all of it could be decoded. Without a byte order mark, UTF-16 shows in
/// the zero half of the first character.
fn to_unicode(bytes: &[u8]) -> (String, bool) {
    let unit = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => u16::from_le_bytes,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => u16::from_be_bytes,
        _ => return (String::from_utf8_lossy(bytes).into_owned(), str::from_utf8(bytes).is_ok()),
    };
    let (pairs, odd_byte) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    match String::from_utf16(&units) {
        Ok(text) if odd_byte.is_empty() => (text, true),
        _ => (String::from_utf16_lossy(&units) + "\u{FFFD}", false),
    }
}

/// Also drops byte order marks, which joining files leaves at the start of later lines.
fn with_unix_lines(text: &str) -> String {
    let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
    text.replace("\n\u{FEFF}", "\n")
}

/// JSON is YAML, except that it may write one character as two `\u` escapes.
fn join_json_surrogates(text: String) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u[dD][89abAB]..\\u....").expect("the expression is valid")
    });
    if serde_json::from_str::<IgnoredAny>(&text).is_err() {
        return text;
    }
    let join = |escape: &Captures| {
        let quoted = format!("\"{}\"", &escape[0]);
        match serde_json::from_str::<char>(&quoted) {
            Ok(c) if c != '\\' => c.to_string(),
            _ => escape[0].to_owned(),
        }
    };
    ESCAPE.replace_all(&text, join).into_owned()
}
