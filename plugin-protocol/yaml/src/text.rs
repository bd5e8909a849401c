//! Turns a file, however an editor saved it, into the plain text that the parser expects.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;

use super::Flaw;

/// Real files are a few kilobytes.
pub const MAX_FILE_BYTES: usize = 4 << 20;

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
pub fn decode_lossy(bytes: &[u8]) -> String {
    with_unix_lines(&to_unicode(&bytes[..bytes.len().min(MAX_FILE_BYTES)]).0)
}

/// Stops one byte past the limit, which is enough to tell that the file is over it.
pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `text` with the encoding, byte order mark and line endings that `original` has.
pub fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let before = to_unicode(original).0;
    let mark = if before.starts_with('\u{FEFF}') { "\u{FEFF}" } else { "" };
    let ending = ["\r\n", "\n", "\r"].into_iter().filter_map(|end| Some((before.find(end)?, end)));
    let ending = ending.min_by_key(|(at, _)| *at).map_or("\n", |(_, end)| end);
    let text = mark.to_owned() + &text.replace('\n', ending);
    match utf16(original) {
        Some(unit) => {
            text.encode_utf16().flat_map(|u| unit(u.to_ne_bytes()).to_ne_bytes()).collect()
        }
        None => text.into_bytes(),
    }
}

/// How to read a unit, if this is UTF-16. Without a byte order mark, that shows in the zero half of
/// the first character.
fn utf16(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => Some(u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

/// The text, and whether all of it could be decoded.
fn to_unicode(bytes: &[u8]) -> (String, bool) {
    let Some(unit) = utf16(bytes) else {
        return (String::from_utf8_lossy(bytes).into_owned(), str::from_utf8(bytes).is_ok());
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
