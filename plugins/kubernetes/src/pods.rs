//! What a manifest says of its pods: their images, and the configuration that they read.

use serde_json::Value;

use crate::object::{Object, items};

/// Where the pod's spec is, as a JSON pointer. Custom workloads usually follow the Deployment.
fn spec_pointer(object: &Object) -> &'static str {
    match (object.group(), object.kind()) {
        ("", "Pod") => "/spec",
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    }
}

/// Each container's name and image, init containers last.
pub(crate) fn images(object: &Object) -> Vec<(&str, &str)> {
    let spec = object.json.pointer(spec_pointer(object)).unwrap_or(&Value::Null);
    (items(&spec["containers"]).iter().chain(items(&spec["initContainers"])))
        .filter_map(|one| Some((one["name"].as_str().unwrap_or_default(), one["image"].as_str()?)))
        .collect()
}

/// A place where a pod names a ConfigMap or a Secret.
pub(crate) struct Mention {
    pub(crate) kind: &'static str,
    pub(crate) name: String,
    /// Where in the manifest the name is written.
    pub(crate) pointer: String,
    /// In a projected volume, where PipeCD does not look.
    pub(crate) projected: bool,
}

/// The kind, and the path to its name, where `*` is each item of a list.
const IN_CONTAINERS: [(&str, &str); 4] = [
    ("ConfigMap", "env/*/valueFrom/configMapKeyRef/name"),
    ("Secret", "env/*/valueFrom/secretKeyRef/name"),
    ("ConfigMap", "envFrom/*/configMapRef/name"),
    ("Secret", "envFrom/*/secretRef/name"),
];
const IN_VOLUMES: [(&str, &str); 4] = [
    ("ConfigMap", "configMap/name"),
    ("Secret", "secret/secretName"),
    ("ConfigMap", "projected/sources/*/configMap/name"),
    ("Secret", "projected/sources/*/secret/name"),
];

pub(crate) fn mentions(object: &Object) -> Vec<Mention> {
    let lists =
        [("containers", IN_CONTAINERS), ("initContainers", IN_CONTAINERS), ("volumes", IN_VOLUMES)];
    let mut mentions = Vec::new();
    for (list, places) in lists {
        for (kind, path) in places {
            let pattern = format!("{}/{list}/*/{path}", spec_pointer(object));
            for pointer in expand(&object.json, &pattern) {
                if let Some(Value::String(name)) = object.json.pointer(&pointer) {
                    let projected = path.starts_with("projected");
                    mentions.push(Mention { kind, name: name.clone(), pointer, projected });
                }
            }
        }
    }
    mentions
}

fn expand(json: &Value, pattern: &str) -> Vec<String> {
    let Some((list, rest)) = pattern.split_once("/*") else { return vec![pattern.to_owned()] };
    let length = json.pointer(list).map_or(0, |list| items(list).len());
    (0..length).flat_map(|index| expand(json, &format!("{list}/{index}{rest}"))).collect()
}

/// Whether `workload` could read `config`. A namespace that is not written may be any.
pub(crate) fn can_read(workload: &Object, mention: &Mention, config: &Object) -> bool {
    config.is("", mention.kind) && config.name() == mention.name && are_neighbours(workload, config)
}

pub(crate) fn are_neighbours(a: &Object, b: &Object) -> bool {
    a.namespace() == b.namespace() || a.namespace().is_empty() || b.namespace().is_empty()
}
