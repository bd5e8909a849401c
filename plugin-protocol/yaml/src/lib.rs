//! The one YAML loader, for Penstock's own files and for the manifests that plugins read: bytes in,
//! trees with line numbers out. It promises nothing to others; plugins use `penstock-sdk`.
//!
//! A tree has no aliases, merges or repeated keys left in it. Scalars stay as they were written,
//! since only the reader of a field knows whether `1.10` is a number or a version.

mod anchors;
mod json;
mod names;
mod parse;
mod scalar;
mod text;

pub use json::{Written, pointer, steps};
pub use names::{BACKUP_SUFFIX, closest, is_application_file, is_backup_file, printable};
pub use scalar::{Meaning, Scalar};
pub use text::{MAX_FILE_BYTES, decode_lossy, encode_like, read_bounded};

#[derive(Clone)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub node: Node,
}

/// The documents of a file, without the empty ones. An error is always the last item.
pub fn load(bytes: &[u8]) -> Vec<Result<Node, Flaw>> {
    load_with(bytes, Repeats::Refuse)
}

/// What becomes of a key that a mapping has twice.
#[derive(Clone, Copy)]
pub enum Repeats {
    Refuse,
    KeepLast,
}

pub fn load_with(bytes: &[u8], repeats: Repeats) -> Vec<Result<Node, Flaw>> {
    let mut documents =
        match text::decode(bytes).and_then(|text| anchors::check(&text).map(|()| text)) {
            Ok(text) => parse::documents(&text, repeats),
            Err(flaw) => vec![Err(flaw)],
        };
    documents.retain(|document| !document.as_ref().is_ok_and(Node::is_null));
    documents
}

/// A problem that does not know its file. It never quotes a value, which may be a secret.
#[derive(Debug)]
pub struct Flaw {
    pub line: usize,
    pub message: String,
}

impl Flaw {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar(scalar) if scalar.meaning() == Meaning::Null)
    }

    /// A scalar as it was written, unless it is null.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(scalar) if !self.is_null() => Some(&scalar.text),
            _ => None,
        }
    }

    /// The items of a list; none for anything else.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// The entries of a mapping; none for anything else.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// Where among the entries `key` is: as it is spelt, or else in any case.
    pub fn position(&self, key: &str) -> Option<usize> {
        let keys = || self.entries().iter().map(|entry| &entry.key);
        keys()
            .position(|own| own == key)
            .or_else(|| keys().position(|k| k.eq_ignore_ascii_case(key)))
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.position(key).map(|at| &self.entries()[at])
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.node)
    }

    /// The member under a key, or the item at an index.
    pub fn get_mut(&mut self, step: &str) -> Option<&mut Node> {
        let position = self.position(step);
        match &mut self.value {
            Value::Map(entries) => Some(&mut entries[position?].node),
            Value::List(items) => items.get_mut(step.parse::<usize>().ok()?),
            Value::Scalar(_) => None,
        }
    }

    /// Takes the entry under `key` out of a mapping.
    pub fn remove(&mut self, key: &str) -> Option<Entry> {
        let position = self.position(key)?;
        let Value::Map(entries) = &mut self.value else { return None };
        Some(entries.remove(position))
    }

    /// The line that these keys and indexes lead to, or come nearest to, and their path as a message
    /// shows it.
    pub fn locate(&self, steps: &[String]) -> (usize, String) {
        let (mut node, mut line, mut path) = (Some(self), self.line, String::new());
        for step in steps {
            let item = step.parse().ok().and_then(|index: usize| node?.items().get(index));
            let entry = node.and_then(|node| node.entry(step));
            path += &match item {
                Some(_) => format!("[{step}]"),
                None => format!(".{}", printable(entry.map_or(step, |entry| &entry.key))),
            };
            line = item.map(|item| item.line).or(entry.map(|entry| entry.line)).unwrap_or(line);
            node = item.or(entry.map(|entry| &entry.node));
        }
        (line, path.trim_start_matches('.').to_owned())
    }
}

/// Trees are equal when they say the same in the same order, wherever their lines fall.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::Scalar(a), Value::Scalar(b)) => {
                let is_text = |scalar: &Scalar| scalar.meaning() == Meaning::Text;
                (self.is_null() && other.is_null())
                    || (a.text == b.text && is_text(a) == is_text(b))
            }
            (Value::List(a), Value::List(b)) => a == b,
            (Value::Map(a), Value::Map(b)) => {
                a.len() == b.len()
                    && a.iter().zip(b).all(|(a, b)| a.key == b.key && a.node == b.node)
            }
            _ => false,
        }
    }
}
