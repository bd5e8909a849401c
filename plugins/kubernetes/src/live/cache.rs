//! What one watch remembers: the objects that some application has asked for, and no others.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

use serde_json::Value;

use super::packed::{Packed, Packer};
use crate::health::{self, Health};
use crate::object::{items, text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Want {
    Named(String),
    /// What the object with this UID controls.
    OwnedBy(String),
}

/// A live object, cut down to what is reported of it.
pub(crate) struct Seen {
    pub(super) uid: String,
    pub(super) name: String,
    pub(super) created: Option<SystemTime>,
    pub(super) health: Health,
    /// The generation that its controller has caught up with.
    pub(super) observed: Option<i64>,
    /// A label selector that finds at least what it controls. `None` if it is scaled to nothing.
    pub(super) offspring: Option<String>,
    /// Kept only of objects that are wanted by name.
    body: Option<Packed>,
    /// The hash of the differences from Git that a dry run last showed to be none.
    pub(crate) cleared: AtomicU64,
}

impl Seen {
    fn new(object: &Value, want: &Want, packer: &mut Packer) -> Self {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let labels = spec["selector"].get("matchLabels").unwrap_or(&spec["selector"]);
        let labels = labels.as_object().into_iter().flatten();
        let labels: Vec<_> =
            labels.filter_map(|(k, v)| Some(format!("{k}={}", v.as_str()?))).collect();
        let is_idle =
            spec["replicas"] == 0 && object["status"]["replicas"].as_u64().unwrap_or(0) == 0;
        let created = text(&metadata["creationTimestamp"]).parse::<k8s_openapi::jiff::Timestamp>();
        Self {
            uid: text(&metadata["uid"]).to_owned(),
            name: text(&metadata["name"]).to_owned(),
            created: created.ok().map(SystemTime::from),
            health: health::assess(object),
            observed: object["status"]["observedGeneration"].as_i64(),
            offspring: (!is_idle).then(|| labels.join(",")),
            body: matches!(want, Want::Named(_)).then(|| packer.pack(&comparable(object))),
            cleared: AtomicU64::new(0),
        }
    }

    pub(crate) fn body(&self) -> Value {
        self.body.as_ref().map(Packed::unpack).unwrap_or_default()
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.uid, &self.health, self.observed, &self.offspring, &self.body)
            == (&other.uid, &other.health, other.observed, &other.offspring, &other.body)
    }
}

/// Without what changes by itself, so that a controller's heartbeat is no news.
fn comparable(object: &Value) -> Value {
    let mut object = object.clone();
    let mut managed = items(&object["metadata"]["managedFields"]).to_vec();
    managed.retain(|entry| entry["subresource"] != "status");
    for entry in managed.iter_mut().filter_map(Value::as_object_mut) {
        entry.remove("time");
    }
    object["status"] = Value::Null;
    object["metadata"]["resourceVersion"] = Value::Null;
    object["metadata"]["managedFields"] = managed.into();
    if let Some(copy) = object["metadata"]["annotations"].get_mut(crate::adoption::LAST_APPLIED) {
        *copy = Value::Null;
    }
    object
}

#[derive(Default)]
pub(super) struct Cache {
    entries: HashMap<Want, Entry>,
    /// The owner that each object is filed under, so that it can be found when it is disowned.
    owners: HashMap<String, Want>,
    /// What is needed, and is yet to be read.
    unread: HashSet<Want>,
    packer: Packer,
    /// Why the watch is not running.
    pub(super) broken: Option<String>,
}

#[derive(Default)]
struct Entry {
    /// Applications' ids, once for each interest that they hold.
    followers: Vec<Arc<str>>,
    labels: String,
    /// By name. `None` until it is known under the present watch.
    found: Option<Vec<Arc<Seen>>>,
}

impl Cache {
    pub(super) fn add(&mut self, want: Want, labels: &str, application: &Arc<str>) {
        let entry = self.entries.entry(want).or_default();
        labels.clone_into(&mut entry.labels);
        entry.followers.push(Arc::clone(application));
    }

    pub(super) fn remove(&mut self, want: &Want, application: &str) {
        let Some(entry) = self.entries.get_mut(want) else { return };
        if let Some(at) = entry.followers.iter().position(|id| **id == *application) {
            entry.followers.swap_remove(at);
        }
        if entry.followers.is_empty() {
            self.unread.remove(want);
            let found = self.entries.remove(want).and_then(|entry| entry.found);
            for seen in found.iter().flatten() {
                if self.owners.get(&seen.name) == Some(want) {
                    self.owners.remove(&seen.name);
                }
            }
        }
    }

    /// Has it read, unless it is known.
    pub(super) fn need(&mut self, want: &Want) {
        if self.entries.get(want).is_some_and(|entry| entry.found.is_none()) {
            self.unread.insert(want.clone());
        }
    }

    pub(super) fn found(&self, want: &Want) -> Option<Vec<Arc<Seen>>> {
        self.entries.get(want)?.found.clone()
    }

    /// What is yet to be read, each with its label selector.
    pub(super) fn unread(&self) -> impl Iterator<Item = (Want, String)> {
        self.unread.iter().map(|want| (want.clone(), self.entries[want].labels.clone()))
    }

    pub(super) fn fill(&mut self, want: &Want, objects: &[Value]) {
        if let Some(entry) = self.entries.get_mut(want) {
            entry.found = Some(Vec::with_capacity(objects.len()));
            self.unread.remove(want);
            for object in objects {
                self.file(want, text(&object["metadata"]["name"]), Some(object));
            }
        }
    }

    /// Takes in an event, and gives the applications to which it is news.
    pub(super) fn update(&mut self, object: &Value, deleted: bool) -> Vec<Arc<str>> {
        let name = text(&object["metadata"]["name"]);
        let (owner, present) = (owner(object), (!deleted).then_some(object));
        let named = Want::Named(name.to_owned());
        // An event has all of an object, and any later change is still to come as another.
        if present.is_some() && self.entries.get(&named).is_some_and(|it| it.found.is_none()) {
            self.fill(&named, &[]);
        }
        let mut told = self.file(&named, name, present);
        if let Some(former) =
            self.owners.remove(name).filter(|former| Some(former) != owner.as_ref())
        {
            told.extend(self.file(&former, name, None));
        }
        if let Some(owner) = owner {
            told.extend(self.file(&owner, name, present));
        }
        told
    }

    fn file(&mut self, want: &Want, name: &str, object: Option<&Value>) -> Vec<Arc<str>> {
        let Some(Entry { followers, found: Some(found), .. }) = self.entries.get_mut(want) else {
            return Vec::new();
        };
        if object.is_some() && matches!(want, Want::OwnedBy(_)) {
            self.owners.insert(name.to_owned(), want.clone());
        }
        let seen = object.map(|object| Seen::new(object, want, &mut self.packer));
        match (found.binary_search_by(|known| known.name.as_str().cmp(name)), seen) {
            (Ok(at), Some(seen)) if !found[at].is_like(&seen) => found[at] = Arc::new(seen),
            (Ok(at), None) => _ = found.remove(at),
            (Err(at), Some(seen)) => found.insert(at, Arc::new(seen)),
            (Ok(_), Some(_)) | (Err(_), None) => return Vec::new(),
        }
        followers.clone()
    }

    /// Events may be missed from here on, so nothing that was read can be trusted.
    pub(super) fn forget(&mut self) {
        self.owners.clear();
        self.entries.values_mut().for_each(|entry| entry.found = None);
        self.unread = self.entries.keys().cloned().collect();
    }

    pub(super) fn followers(&self) -> impl Iterator<Item = &Arc<str>> {
        self.entries.values().flat_map(|entry| &entry.followers)
    }
}

pub(super) fn owner(object: &Value) -> Option<Want> {
    let owners = items(&object["metadata"]["ownerReferences"]);
    let controller = owners.iter().find(|owner| owner["controller"] == true)?;
    Some(Want::OwnedBy(text(&controller["uid"]).to_owned()))
}
