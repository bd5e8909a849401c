//! How values are written when their old text cannot be copied, and what is a comment or an alias
//! in a line that is read without its file.

use penstock_yaml::{Meaning, Node, Scalar, Value};
use serde_json::Value as Json;

/// A value on one line.
pub(super) fn inline(node: &Node) -> String {
    match &node.value {
        Value::Scalar(scalar) => spell(scalar),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        Value::Map(entries) => {
            let members = entries.iter().map(|e| format!("{}: {}", key(&e.key), inline(&e.node)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
    }
}

pub(super) fn key(text: &str) -> String {
    spell(&Scalar { text: text.to_owned(), plain: false })
}

fn spell(scalar: &Scalar) -> String {
    let text = &scalar.text;
    let is_word = text.starts_with(|c: char| c.is_alphanumeric() || "./_".contains(c))
        && text.chars().all(|c| c.is_alphanumeric() || "./_-:%=".contains(c))
        && !text.ends_with(':')
        && Meaning::of(text) == Meaning::Text;
    match scalar.meaning() {
        Meaning::Null => "null".to_owned(),
        Meaning::Text if !is_word => Json::from(&**text).to_string(),
        _ => text.clone(),
    }
}

/// A file that was JSON stays JSON, with its keys in their order.
pub(super) fn json(node: &Node, indent: usize) -> String {
    let around = |open, members: Vec<String>, close| {
        let (outer, inner) = (" ".repeat(indent), " ".repeat(indent + 2));
        match members.is_empty() {
            true => format!("{open}{close}"),
            false => {
                format!("{open}\n{inner}{}\n{outer}{close}", members.join(&format!(",\n{inner}")))
            }
        }
    };
    match &node.value {
        Value::Scalar(scalar) if scalar.meaning() == Meaning::Text => {
            Json::from(&*scalar.text).to_string()
        }
        Value::Scalar(scalar) => spell(scalar),
        Value::List(items) => {
            around('[', items.iter().map(|item| json(item, indent + 2)).collect(), ']')
        }
        Value::Map(entries) => {
            let members = entries
                .iter()
                .map(|e| format!("{}: {}", Json::from(&*e.key), json(&e.node, indent + 2)));
            around('{', members.collect(), '}')
        }
    }
}

/// From the `#` on.
pub(super) fn comment(line: &str) -> Option<&str> {
    let (mut quote, mut previous) = (None, ' ');
    for (at, c) in line.char_indices() {
        match (quote, c) {
            (None, '#') if previous.is_whitespace() => return Some(&line[at..]),
            (None, '"' | '\'') if " [{,:".contains(previous) => quote = Some(c),
            (Some(open), _) if c == open && previous != '\\' => quote = None,
            _ => {}
        }
        previous = c;
    }
    None
}

/// How many aliases `text` seems to hold.
pub(super) fn aliases(text: &str) -> usize {
    let code = text.lines().map(|line| &line[..line.len() - comment(line).map_or(0, str::len)]);
    let is_alias = |(before, after): (&str, &str)| {
        before.trim_end().ends_with([':', '-', '[', ','])
            && after.starts_with(char::is_alphanumeric)
    };
    let stars =
        code.flat_map(|line| line.match_indices('*').map(|(at, _)| (&line[..at], &line[at + 1..])));
    stars.filter(|star| is_alias(*star)).count()
}
