//! Lets an apply undo an edit that put something in the place of what Git has.
//!
//! Change a Service's port by hand, and the new port is the editor's. An apply would put ours back
//! beside it, and the server refuses the two together; likewise a variable's `value` beside its
//! `valueFrom`. Once the editor's field is ours, the apply removes it.

use serde_json::{Value, json};

use super::differences;
use super::path::{Path, Step};
use crate::adoption::{is_our_apply, unite};
use crate::cluster::Refusal;
use crate::object::{Object, items, text};

/// The `managedFields` with which `wanted` should apply over `live`, if `refusal` is about a place
/// where something of ours is gone and an edit has left something else.
pub(crate) fn reclaim(wanted: &Object, live: &Value, refusal: &anyhow::Error) -> Option<Value> {
    if Refusal::code(refusal) != Some(422) {
        return None;
    }
    let message = refusal.to_string();
    let blamed: Vec<_> = message.split_whitespace().filter_map(field_names).collect();
    let mut entries = items(&live["metadata"]["managedFields"]).to_vec();
    let mut taken = json!({});
    for gone in differences(&wanted.json, live, live).iter().filter(|one| one.found.is_none()) {
        let mut place = gone.path.clone();
        while place.find(live).is_none() {
            place.0.pop();
        }
        let names = place.names();
        let is_blamed =
            |field: &Vec<&str>| field.starts_with(&names) && field.len() <= names.len() + 1;
        if names.len() < 2 || !blamed.iter().any(is_blamed) {
            continue;
        }
        let is_edit = |entry: &&mut Value| {
            entry["operation"] == "Update" && text(&entry["subresource"]).is_empty()
        };
        for entry in entries.iter_mut().filter(is_edit) {
            if let Some(fields) = take(&mut entry["fieldsV1"], &place) {
                unite(&mut taken, &fields);
            }
        }
    }
    unite(&mut entries.iter_mut().find(|entry| is_our_apply(entry))?["fieldsV1"], &taken);
    (taken != json!({})).then(|| entries.into())
}

/// Reads a word such as `[spec.ports[1].name:`.
fn field_names(word: &str) -> Option<Vec<&str>> {
    let path = word.strip_suffix(':')?.trim_start_matches('[');
    Some(path.split('.').filter_map(|name| name.split('[').next()).collect())
}

/// Removes what lies at `place` from a set of fields, and gives it as a set of its own.
fn take(set: &mut Value, place: &Path) -> Option<Value> {
    fn descend(set: &mut Value, steps: &[Step]) -> Option<Value> {
        let (step, rest) = steps.split_first()?;
        let inner = step.follow_owned(set)?;
        let (key, _) = set.as_object()?.iter().find(|(_, one)| std::ptr::eq(*one, inner))?;
        let key = key.clone();
        let taken = if rest.is_empty() { set[&key].take() } else { descend(&mut set[&key], rest)? };
        if set[&key].is_null() || set[&key] == json!({}) {
            set.as_object_mut()?.remove(&key);
        }
        Some(json!({key: taken}))
    }
    descend(set, &place.0)
}
