//! Finds the fields of a manifest that a live object does not have as written. Pure.
//!
//! What the manifest does not mention is the server's or someone else's, and is no difference,
//! except inside a list or mapping that an apply replaces as a whole. `managedFields` says which
//! those are, and by which keys the items of the other lists are known.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::path::{Path, Step, is_whole, item_keys};
use super::quantity;
use crate::object::{items, text};

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Difference {
    pub(crate) path: Path,
    pub(crate) wanted: Option<Value>,
    pub(crate) found: Option<Value>,
    /// It may be only the server's way of storing what was written, which a dry run can tell.
    pub(crate) doubtful: bool,
}

/// Lists that are replaced whole, although their order means nothing.
const UNORDERED: [&str; 12] = [
    "accessModes",
    "add",
    "apiGroups",
    "drop",
    "matchExpressions",
    "policyTypes",
    "resourceNames",
    "resources",
    "subjects",
    "tolerations",
    "topologySpreadConstraints",
    "verbs",
];

/// Mappings to which the server adds no defaults, and where one more entry changes the meaning.
const SELECTORS: [&str; 3] = ["selector", "matchLabels", "nodeSelector"];

/// Mappings of the user's own text, where the server keeps an empty value as it is.
const VERBATIM: [&str; 4] = ["annotations", "labels", "data", "binaryData"];

/// `shaped_like` is an object from the server, whose `managedFields` show how lists are keyed.
pub(crate) fn differences(wanted: &Value, found: &Value, shaped_like: &Value) -> Vec<Difference> {
    let entries = items(&shaped_like["metadata"]["managedFields"]);
    let sets: Vec<_> = entries.iter().map(|entry| &entry["fieldsV1"]).collect();
    let is_rbac = text(&wanted["apiVersion"]).starts_with("rbac.authorization.k8s.io/");
    let mut walk = Walk { path: Path::default(), is_rbac, differences: Vec::new() };
    for (name, field) in wanted.as_object().into_iter().flatten() {
        let place = Place { sets: sets.clone(), whole: false };
        match name.as_str() {
            "apiVersion" | "kind" | "status" => {}
            "metadata" => {
                let authored = ["labels", "annotations", "finalizers"].into_iter();
                let authored = authored.map(|name| (name, field[name].clone())).collect();
                walk.enter(Step::Field(name.clone()), &authored, Some(found), &place);
            }
            _ => walk.enter(Step::Field(name.clone()), field, Some(found), &place),
        }
    }
    walk.differences
}

struct Walk {
    path: Path,
    is_rbac: bool,
    differences: Vec<Difference>,
}

/// What the managers say of the field being compared.
struct Place<'a> {
    sets: Vec<&'a Value>,
    /// It is, or is inside, a field that an apply replaces whole.
    whole: bool,
}

impl Walk {
    fn enter(&mut self, step: Step, wanted: &Value, parent: Option<&Value>, outer: &Place) {
        let found = parent.and_then(|parent| step.follow(parent));
        let sets: Vec<_> = outer.sets.iter().filter_map(|set| step.follow_owned(set)).collect();
        let whole = outer.whole || (!sets.is_empty() && sets.iter().all(|set| is_whole(set)));
        let (place, is_item) = (Place { sets, whole }, matches!(step, Step::Item(..)));
        self.path.0.push(step);
        match (wanted, found) {
            (Value::Null, _) => {}
            (_, None) if is_item => self.note(Some(wanted), None, false),
            (Value::Object(fields), None) if !fields.is_empty() => {
                self.mapping(fields, None, &place)
            }
            (Value::Object(fields), Some(Value::Object(_))) => self.mapping(fields, found, &place),
            (Value::Array(list), Some(found @ Value::Array(_))) => self.list(list, found, &place),
            (Value::Array(list), None) if key_names(list, &place).is_some() => {
                self.list(list, &Value::Array(Vec::new()), &place);
            }
            (_, Some(found)) if self.is_same(wanted, found) => {}
            _ => self.note(Some(wanted), found, self.may_be_defaulted(wanted, found)),
        }
        self.path.0.pop();
    }

    fn mapping(&mut self, wanted: &Map<String, Value>, found: Option<&Value>, place: &Place) {
        for (name, field) in wanted {
            self.enter(Step::Field(name.clone()), field, found, place);
        }
        if !place.whole {
            return;
        }
        let is_selector = self.path.names().last().is_some_and(|name| SELECTORS.contains(name));
        for (name, extra) in found.and_then(Value::as_object).into_iter().flatten() {
            if wanted.get(name).is_none_or(Value::is_null) && !is_empty(extra) {
                self.path.0.push(Step::Field(name.clone()));
                self.note(None, Some(extra), !is_selector);
                self.path.0.pop();
            }
        }
    }

    fn list(&mut self, wanted: &[Value], found: &Value, place: &Place) {
        if let Some(names) = key_names(wanted, place) {
            for (index, item) in wanted.iter().enumerate() {
                self.enter(Step::Item(index, key(item, &names)), item, Some(found), place);
            }
            return;
        }
        let present = items(found);
        let is_set = |set: &&Value| {
            set.as_object().is_some_and(|set| set.keys().any(|key| key.starts_with("v:")))
        };
        if place.sets.iter().any(is_set) || wanted.is_empty() && !place.whole {
            if wanted.iter().any(|item| !present.contains(item)) {
                self.note(Some(&wanted.into()), Some(found), false);
            }
            return;
        }
        if wanted.len() != present.len() {
            return self.note(Some(&wanted.into()), Some(found), false);
        }
        if self.is_reordering(wanted, present) {
            return;
        }
        let place = Place { sets: Vec::new(), whole: true };
        for (index, item) in wanted.iter().enumerate() {
            self.enter(Step::Item(index, Map::new()), item, Some(found), &place);
        }
    }

    fn is_reordering(&self, wanted: &[Value], found: &[Value]) -> bool {
        let name = self.path.names().last().copied().unwrap_or_default();
        if !(UNORDERED.contains(&name) || self.is_rbac) || wanted == found {
            return false;
        }
        let mut unmatched: Vec<_> = found.iter().collect();
        let place = Place { sets: Vec::new(), whole: true };
        wanted.iter().all(|item| {
            let fits = |other: &&Value| {
                let mut walk = Self { path: self.path.clone(), differences: Vec::new(), ..*self };
                let only = Value::Array(vec![(*other).clone()]);
                walk.enter(Step::Item(0, Map::new()), item, Some(&only), &place);
                // The one default that the server adds to such items.
                let is_default = |one: &Difference| one.path.names().last() == Some(&"apiGroup");
                walk.differences
                    .iter()
                    .all(|one| one.doubtful && (one.found.is_none() || is_default(one)))
            };
            unmatched.iter().position(fits).map(|at| unmatched.swap_remove(at)).is_some()
        })
    }

    fn is_same(&self, wanted: &Value, found: &Value) -> bool {
        let as_floats = wanted.is_f64() || found.is_f64();
        wanted == found
            || (as_floats && wanted.as_f64() == found.as_f64())
            || (quantity::belongs_at(&self.path.names()) && quantity::equal(wanted, found))
    }

    /// The server drops most empty values, and replaces some with a default.
    fn may_be_defaulted(&self, wanted: &Value, found: Option<&Value>) -> bool {
        let names = self.path.names();
        let (name, parent) = (names[names.len() - 1], names[names.len().saturating_sub(2)]);
        match found {
            _ if !is_empty(wanted) || (VERBATIM.contains(&parent) && parent != name) => false,
            None => true,
            Some(_) => (wanted == "" && name != "value") || (wanted == 0 && name.ends_with("Port")),
        }
    }

    fn note(&mut self, wanted: Option<&Value>, found: Option<&Value>, doubtful: bool) {
        let (path, wanted, found) = (self.path.clone(), wanted.cloned(), found.cloned());
        self.differences.push(Difference { path, wanted, found, doubtful });
    }
}

/// The fields that tell a list's items apart, if it is such a list and they do.
fn key_names(wanted: &[Value], place: &Place) -> Option<Vec<String>> {
    let names = match place.sets.iter().find_map(|set| item_keys(set).next()) {
        Some((key, _)) => key.as_object()?.keys().cloned().collect(),
        // Nobody owns it, so there is only convention to go by.
        None if place.sets.is_empty() && !place.whole => vec!["name".to_owned()],
        None => return None,
    };
    let keys: HashSet<_> = wanted.iter().map(|item| key(item, &names)).collect();
    let distinct = !keys.is_empty() && keys.len() == wanted.len() && !keys.contains(&Map::new());
    distinct.then_some(names)
}

fn key(item: &Value, names: &[String]) -> Map<String, Value> {
    let part = |name: &String| match &item[name] {
        Value::Null if name == "protocol" => Some((name.clone(), "TCP".into())),
        Value::Null => None,
        value => Some((name.clone(), value.clone())),
    };
    names.iter().filter_map(part).collect()
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        value => value.is_null() || value == "" || value == 0 || value == false,
    }
}
