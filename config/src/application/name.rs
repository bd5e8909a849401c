//! An application's name, which is worth finding even in a file that is otherwise beyond reading:
//! it says which application to mark as invalid.

use std::sync::LazyLock;

use penstock_yaml::{Node, Value};
use regex::Regex;

use crate::envelope::Kind;
use crate::section::Section;

/// The limit of a Kubernetes name, and within that of a file name.
const MAX_NAME_BYTES: usize = 253;

/// The sections that may hold the name, the preferred one first.
const HOMES: [&str; 2] = ["spec", "metadata"];

pub(super) fn read(metadata: &Section, spec: &Section) -> Option<String> {
    let (own, other) = (spec.get("name"), metadata.get("name"));
    own.about("Or `metadata.name`. Not `.` or `..`, and without `/` or control characters");
    own.otherwise("required");
    let (other_name, field) = match other.text() {
        Some(name) if !own.is_set() => (Some(name), other),
        name => (name, spec.expect("name")),
    };
    let name = field.required_text()?;
    if other_name.is_some_and(|other| other != name) {
        field.refuse("differs from metadata.name; keep one");
    }
    check(&name).map_err(|reason| field.refuse(reason)).ok().map(|()| name)
}

/// Plugins make directories from names.
fn check(name: &str) -> Result<(), String> {
    if name.trim().is_empty() {
        Err("must not be empty".into())
    } else if name.len() > MAX_NAME_BYTES {
        Err(format!("is longer than the limit of {MAX_NAME_BYTES} bytes"))
    } else if matches!(name, "." | "..") || name.contains(|c: char| c == '/' || c.is_control()) {
        Err("must not be `.` or `..`, or contain `/` or a control character".into())
    } else {
        Ok(())
    }
}

pub(super) fn in_document(document: &Node) -> Option<String> {
    HOMES.iter().find_map(|home| valid_name(&document.entry(home)?.node.entry("name")?.node))
}

fn valid_name(node: &Node) -> Option<String> {
    let Value::Scalar(scalar) = &node.value else { return None };
    (!node.is_null() && check(&scalar.text).is_ok()).then(|| scalar.text.clone())
}

/// The name in each application document of a file that does not parse.
pub(super) fn in_broken_text(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().collect();
    let is_other_kind = |line: &&str| {
        let kind = value_of("kind", line).and_then(|kind| Kind::named(kind.trim()));
        matches!(kind, Some(Kind::Piped | Kind::Other))
    };
    lines
        .split(|line| line.trim_end() == "---" || line.starts_with("--- #"))
        .filter(|document| !document.iter().any(is_other_kind))
        .filter_map(|document| {
            let in_block = HOMES.iter().find_map(|home| scalar(in_block(home, document)?));
            in_block.or_else(|| scalar(in_braces(&document.join("\n"))?))
        })
        .collect()
}

/// What follows `name:` on a line directly under `home`. Deeper ones name stages and the like.
fn in_block<'a>(home: &str, lines: &[&'a str]) -> Option<&'a str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let start = lines.iter().position(|line| value_of(home, line.trim_start()).is_some())?;
    let mut shallowest = usize::MAX;
    for line in &lines[start + 1..] {
        let content = line.trim_start();
        // Stray text at the margin, such as the marker of a merge conflict, ends nothing.
        if content.starts_with('#') || !content.contains(':') {
            continue;
        }
        if indent(line) <= indent(lines[start]) {
            break;
        }
        shallowest = shallowest.min(indent(line));
        if let Some(value) = value_of("name", content).filter(|_| indent(line) == shallowest) {
            return Some(value);
        }
    }
    None
}

/// The same for JSON and `spec: {name: x}`, stepping over one level of nested values.
fn in_braces(document: &str) -> Option<&str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let home = r#"\b(?:spec|metadata)"?\s*:\s*\{"#;
        let siblings = r"(?:(?:[^{}\[\]]|\{[^{}]*\}|\[[^\[\]]*\])*?,)??";
        let name = r#"\s*"?name"?\s*:\s*("[^"\n]*"|[^,}\n]*)"#;
        Regex::new(&format!("(?i){home}{siblings}{name}")).expect("the expression is valid")
    });
    Some(NAME.captures(document)?.get(1)?.as_str())
}

fn value_of<'a>(key: &str, line: &'a str) -> Option<&'a str> {
    let (written, value) = line.split_once(':')?;
    written.trim_end().trim_matches(['"', '\'']).eq_ignore_ascii_case(key).then_some(value)
}

/// Reads a value alone, forgiving a quote that was never closed.
fn scalar(written: &str) -> Option<String> {
    let load = |text: &str| penstock_yaml::load(text.as_bytes()).pop()?.ok();
    let written = written.trim().trim_end_matches(',');
    valid_name(&load(written).or_else(|| load(written.strip_prefix(['"', '\''])?))?)
}
