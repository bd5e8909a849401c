//! Shows a file's lines, and messages about it, without its secrets.
//!
//! A file that is shown is often one that is wrong, with a secret under a misspelt key or in text
//! that does not parse. So a line is also judged by its own look, and doubt is settled by hiding.

use std::sync::LazyLock;

use regex::Regex;

use crate::mask::{MASK, Masker};
use crate::piped::secrets::{marks_secret, redact_url, resembles_secret};
use crate::{Document, decode_lossy};

/// Enough for any line that a person wrote.
const MAX_LINE_CHARS: usize = 160;

/// The keys of a Piped file whose values are never secret.
const PUBLIC_KEYS: [&str; 18] = [
    "apiVersion",
    "kind",
    "name",
    "type",
    "repoId",
    "branch",
    "port",
    "logLevel",
    "syncInterval",
    "driftInterval",
    "stopGrace",
    "timeout",
    "concurrency",
    "configVia",
    "maxAge",
    "maxSize",
    "projectID",
    "pipedID",
];

/// A key, with whatever punctuation leads up to it.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^[\s\-\[\]{},]*["']?([\w./-]+)["']?\s*:\s*"#).expect("the expression is valid")
});

/// A key anywhere in a line, as YAML or a shell would write it.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([\w.-]+)["']?\s*[:=]\s*"#).expect("the expression is valid"));

pub struct Quoter {
    lines: Vec<String>,
    secrets: Vec<String>,
    masker: Masker,
}

impl Default for Quoter {
    fn default() -> Self {
        Self::new::<()>(&[], [])
    }
}

impl Quoter {
    pub fn new<'a, T: 'a>(
        bytes: &[u8],
        documents: impl IntoIterator<Item = &'a Document<T>>,
    ) -> Self {
        let secrets = documents.into_iter().flat_map(|document| document.secrets.iter().cloned());
        let lines = decode_lossy(bytes).lines().map(str::to_owned).collect();
        let secrets: Vec<_> = secrets.collect();
        Self { lines, masker: Masker::new(secrets.clone()), secrets }
    }

    /// Also hides the secrets of another file.
    pub fn knowing(mut self, other: Option<&Self>) -> Self {
        self.secrets.extend(other.into_iter().flat_map(|other| other.secrets.clone()));
        Self { masker: Masker::new(self.secrets.clone()), ..self }
    }

    pub fn mask(&self, message: &str) -> String {
        self.masker.mask(message)
    }

    /// Every line, each with its values, unless they look secret.
    /// A Piped file's variables and hook addresses count as secret, whatever they are called.
    pub fn lines(&self, is_piped: bool) -> Vec<String> {
        let forms = self.shown(false).into_iter().zip(self.shown(true));
        let is_risky = |line: &str| line.contains('=') || line.contains("url: http");
        let choose = |(line, wary): (String, _)| {
            if is_piped && is_risky(&line.replace(['"', '\''], "")) { wary } else { line }
        };
        forms.map(choose).collect()
    }

    fn shown(&self, wary: bool) -> Vec<String> {
        // The secret key that the line is under: its indentation, and whether it began some text.
        let mut under: Option<(usize, bool)> = None;
        let shown = self.lines.iter().map(|line| {
            let content = line.trim_start_matches([' ', '\t', '-']);
            let indent = line.len() - content.len();
            let above = under.filter(|&(key_indent, _)| indent > key_indent);
            let (shown, is_secret) = hide_secret_values(line);
            let is_blank = content.is_empty() || content.starts_with('#');
            if !is_blank && above.is_none_or(|(_, is_text)| !is_text) {
                let is_text = shown.ends_with(MASK) && !line.contains(": #");
                under = if is_secret && is_text { Some((indent, true)) } else { above };
                under = under.or(is_secret.then_some((indent, false)));
            }
            self.mask(&match above {
                Some((_, true)) if !content.is_empty() => line[..indent].to_owned() + MASK,
                _ if wary || (above.is_some() && !is_blank) => hide_all_values(line),
                _ => shown,
            })
        });
        shown.collect()
    }

    /// Every line, cut to fit a report. With `wary`, for a Piped file, a value is shown only if its
    /// key is known to be harmless.
    pub fn excerpts(&self, wary: bool) -> Vec<String> {
        let mut lines = self.shown(wary);
        for line in &mut lines {
            if let Some((end, _)) = line.char_indices().nth(MAX_LINE_CHARS) {
                line.replace_range(end.., "…");
            }
        }
        lines
    }
}

/// The line up to the value of its first secret key, and whether it has one.
fn hide_secret_values(line: &str) -> (String, bool) {
    let is_secret = |key: &str| marks_secret(key, false) || resembles_secret(key);
    let found = ASSIGNMENT.captures_iter(line).find(|assignment| is_secret(&assignment[1]));
    let end = found.as_ref().map_or(line.len(), |assignment| assignment.get_match().end());
    let shown =
        if line.contains("://") { redact_url(&line[..end]) } else { line[..end].to_owned() };
    (if end < line.len() { shown + MASK } else { shown }, found.is_some())
}

/// The line up to its first value that is not known to be harmless.
fn hide_all_values(line: &str) -> String {
    let mut rest = line;
    while let Some(key) = KEY.captures(rest) {
        rest = &rest[key.get_match().end()..];
        let (value, after) =
            rest.split_at(rest.find([',', '}', '{', '[', '#']).unwrap_or(rest.len()));
        let is_public = PUBLIC_KEYS.iter().any(|public| public.eq_ignore_ascii_case(&key[1]))
            || penstock_yaml::closest(&key[1], PUBLIC_KEYS).is_some_and(|near| near.len() > 4)
            || (value.starts_with("builtin://") && !value.contains('@'));
        if is_public && !value.trim_end().contains([' ', '=']) {
            rest = after;
        } else if !rest.starts_with(['{', '[']) {
            break;
        }
    }
    let hidden = rest.trim_start_matches([' ', '-', '{', '}', '[', ']', ',']);
    if hidden.is_empty() {
        line.to_owned()
    } else {
        line[..line.len() - hidden.len()].to_owned() + MASK
    }
}
