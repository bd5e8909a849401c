//! The one YAML loader: bytes in, trees with line numbers out.
//!
//! A tree has no aliases, merges or repeated keys left in it. Scalars stay as they were written,
//! since only the reader of a field knows whether `1.10` is a number or a version.

mod anchors;
mod parse;
mod scalar;
mod text;

pub(crate) use scalar::{Meaning, Scalar};
pub(crate) use text::{MAX_FILE_BYTES, decode_lossy};

use crate::problem::{Problem, Result};

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) value: Value,
}

#[derive(Clone)]
pub(crate) enum Value {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) line: usize,
    pub(crate) node: Node,
}

/// The documents of a file, without the empty ones. An error is always the last item.
pub(crate) fn load(file: &str, bytes: &[u8]) -> Vec<Result<Node>> {
    let documents = match text::decode(bytes).and_then(|text| anchors::check(&text).map(|()| text))
    {
        Ok(text) => parse::documents(&text),
        Err(flaw) => vec![Err(flaw)],
    };
    documents
        .into_iter()
        .filter(|document| !document.as_ref().is_ok_and(Node::is_null))
        .map(|document| document.map_err(|flaw| Problem::at(file, flaw.line, flaw.message)))
        .collect()
}

/// A problem that does not know its file yet. It never quotes a value, which may be a secret.
struct Flaw {
    line: usize,
    message: String,
}

impl Flaw {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

impl Node {
    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar(scalar) if scalar.meaning() == Meaning::Null)
    }

    /// The entries of a mapping; none for anything else.
    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The entry under `key`, in any case.
    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key.eq_ignore_ascii_case(key))
    }
}

/// As much of a key as a message may show: `{password:hunter2}` is one key, for want of a space.
pub(crate) fn printable(key: &str) -> String {
    const MAX_CHARS: usize = 64;
    let is_safe = |c: &char| !matches!(c, ':' | '=') && !c.is_whitespace() && !c.is_control();
    let shown: String = key.chars().take_while(is_safe).take(MAX_CHARS).collect();
    if shown.len() < key.len() { shown + "…" } else { shown }
}
