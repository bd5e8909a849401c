//! The place of a field in an object, and who owns it according to `managedFields`.

use std::fmt::{self, Write};

use serde_json::{Map, Value};

use crate::object::{items, text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Path(pub(super) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Field(String),
    /// An item of a list: the one with these fields or, if there are none, the one at the index.
    Item(usize, Map<String, Value>),
}

impl Step {
    pub(super) fn follow<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        let found = match self {
            Self::Field(name) => value.get(name),
            Self::Item(index, key) if key.is_empty() => value.get(index),
            Self::Item(_, key) => items(value).iter().find(|item| has_key(item, key)),
        };
        found.filter(|found| !found.is_null())
    }

    /// The same step, in one manager's set of fields.
    pub(super) fn follow_owned<'a>(&self, set: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Field(name) => set.get(format!("f:{name}")),
            Self::Item(_, key) if key.is_empty() => None,
            Self::Item(_, key) => {
                item_keys(set).find(|(own, _)| has_key(own, key)).map(|(_, set)| set)
            }
        }
    }
}

fn has_key(item: &Value, key: &Map<String, Value>) -> bool {
    // The one part of a built-in key that the server fills in.
    let implied = |name: &str, value: &Value| name == "protocol" && value == "TCP";
    key.iter().all(|(name, value)| item.get(name).map_or(implied(name, value), |own| own == value))
}

/// The keys of the items in a manager's set of fields for a list, each with its own set.
pub(super) fn item_keys(set: &Value) -> impl Iterator<Item = (Value, &Value)> {
    let members = set.as_object().into_iter().flatten();
    members
        .filter_map(|(key, set)| Some((serde_json::from_str(key.strip_prefix("k:")?).ok()?, set)))
}

/// Whether a set says nothing of what is inside its field, which is then owned as a whole.
pub(super) fn is_whole(set: &Value) -> bool {
    set.as_object().is_some_and(Map::is_empty)
}

impl Path {
    pub(super) fn of(names: &[&str]) -> Self {
        Self(names.iter().map(|name| Step::Field((*name).to_owned())).collect())
    }

    pub(crate) fn find<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(object, |value, step| step.follow(value))
    }

    /// Without the items of lists.
    pub(crate) fn names(&self) -> Vec<&str> {
        let names = self.0.iter().filter_map(|step| match step {
            Step::Field(name) => Some(name.as_str()),
            Step::Item(..) => None,
        });
        names.collect()
    }

    /// Whether it is `prefix` or lies below it. That is written as we show paths, or as PipeCD does.
    pub(super) fn is_under(&self, prefix: &str) -> bool {
        let numbered = self.0.iter().map(|step| match step {
            Step::Field(name) => name.clone(),
            Step::Item(index, _) => index.to_string(),
        });
        [self.to_string(), numbered.collect::<Vec<_>>().join(".")].iter().any(|written| {
            let rest = written.strip_prefix(prefix);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        })
    }

    /// The managers of this field of `live`, or else of the nearest field that holds it whole.
    pub(super) fn managers<'a>(&self, live: &'a Value) -> Vec<&'a str> {
        let reach = |entry: &'a Value| {
            let mut set = entry.get("fieldsV1")?;
            for (depth, step) in self.0.iter().enumerate() {
                match step.follow_owned(set) {
                    Some(inner) => set = inner,
                    None if depth > 0 && is_whole(set) => return Some((depth, entry)),
                    None => return None,
                }
            }
            Some((self.0.len(), entry))
        };
        let owners: Vec<_> =
            items(&live["metadata"]["managedFields"]).iter().filter_map(reach).collect();
        let deepest = owners.iter().map(|(depth, _)| *depth).max();
        let nearest = owners.iter().filter(|(depth, _)| Some(*depth) == deepest);
        let mut managers: Vec<_> = nearest.map(|(_, entry)| text(&entry["manager"])).collect();
        managers.sort_unstable();
        managers.dedup();
        managers
    }
}

/// As in `spec.containers[name=web].args[0]`.
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut written = String::new();
        for step in &self.0 {
            match step {
                Step::Field(name) if written.is_empty() => written.push_str(name),
                Step::Field(name) => write!(written, ".{name}")?,
                Step::Item(index, key) if key.is_empty() => write!(written, "[{index}]")?,
                Step::Item(_, key) => {
                    let parts = key.iter().map(|(name, value)| match value {
                        Value::String(value) => format!("{name}={value}"),
                        value => format!("{name}={value}"),
                    });
                    write!(written, "[{}]", parts.collect::<Vec<_>>().join(","))?;
                }
            }
        }
        f.write_str(&written.replace(char::is_control, "?"))
    }
}
