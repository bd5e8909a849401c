//! Differences as text. Every value that drift or a preview shows passes through [`value`].

use serde_json::Value;

use super::path::Path;
use crate::object::Key;

const VALUE_BYTES_MAX: usize = 4096;
/// Of a text of several lines, the changed ones that are shown on each side.
const LINES_MAX: usize = 200;

/// The lines of a diff for one field. `notes` follow the old value and the new one.
pub(crate) fn change(
    key: &Key,
    path: &Path,
    values: [Option<&Value>; 2],
    notes: [&str; 2],
) -> String {
    if let [Some(Value::String(old)), Some(Value::String(new))] = values
        && !is_hidden(key, path)
        && (old.contains('\n') || new.contains('\n'))
    {
        let [old_note, new_note] = notes;
        return format!(
            "- {path}: |{old_note}\n+ {path}: |{new_note}\n{}",
            changed_lines(old, new)
        );
    }
    let line = |side: usize| match values[side] {
        None if notes[side].is_empty() => String::new(),
        found => {
            format!("{} {path}: {}{}\n", ["-", "+"][side], value(key, path, found), notes[side])
        }
    };
    line(0) + &line(1)
}

/// On one line.
pub(super) fn value(key: &Key, path: &Path, value: Option<&Value>) -> String {
    match value {
        None => "(absent)".into(),
        Some(_) if is_hidden(key, path) => "(hidden)".into(),
        Some(value) => whole_or_nothing(value.to_string()),
    }
}

/// The host masks the secrets that it knows, and would not know half of one.
fn whole_or_nothing(text: String) -> String {
    if text.len() > VALUE_BYTES_MAX { format!("({} bytes)", text.len()) } else { text }
}

fn is_hidden(key: &Key, path: &Path) -> bool {
    let names = path.names();
    let harmless = matches!(names[..], ["type" | "immutable"] | ["metadata", "labels", ..]);
    // Tools keep copies of a Secret in its annotations, and a short hash of one can be guessed at.
    (key.group.is_empty() && key.kind == "Secret" && !harmless)
        || names.last().is_some_and(|name| crate::marks::is_config_hash(name))
}

/// What lies between the lines that both start with and those that both end with.
fn changed_lines(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| text.split('\n').collect::<Vec<_>>());
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    let mut shown = format!("    (from line {})\n", start + 1);
    for (sign, lines) in [('-', &old[..old.len() - end]), ('+', &new[..new.len() - end])] {
        for line in lines.iter().take(LINES_MAX) {
            let line = whole_or_nothing(line.replace(|c: char| c.is_control() && c != '\t', "?"));
            shown += &format!("{sign}   {line}\n");
        }
        if lines.len() > LINES_MAX {
            shown += &format!("{sign}   (and {} more lines)\n", lines.len() - LINES_MAX);
        }
    }
    shown
}
