//! Hashes in a pod template, which restart its pods when their configuration changes.
//!
//! The first is PipeCD's, bit for bit: any other value would restart every adopted pod. The second
//! covers what that one misses: `stringData`, projected volumes, and a name that is used in two
//! namespaces. It joins an adopted workload's template only once it changes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::object::{Object, text};
use crate::pods;

const CONFIG_HASH: &str = "pipecd.dev/config-hash";
/// On the pod template, and on the workload itself as a record of what its pods have read.
const EXTRA_HASH: &str = "penstock.dev/config-hash";

pub(crate) fn is_config_hash(annotation: &str) -> bool {
    [CONFIG_HASH, EXTRA_HASH].contains(&annotation)
}

/// Hashes into each workload the ConfigMaps and Secrets, among `objects`, that it reads.
pub(crate) fn add_config_hashes(objects: &mut [Object]) {
    for index in 0..objects.len() {
        if !matches!(objects[index].kind(), "Deployment" | "StatefulSet" | "DaemonSet") {
            continue;
        }
        let (shared, extra) = encode_inputs(&objects[index], objects);
        let workload = &mut objects[index];
        if !shared.is_empty() {
            workload.set(&in_template(CONFIG_HASH), hash(&shared));
        }
        if !extra.is_empty() {
            workload.set(&in_template(EXTRA_HASH), hash(&extra));
        }
        if !shared.is_empty() || !extra.is_empty() {
            workload.set(&["metadata", "annotations", EXTRA_HASH], hash(&extra));
        }
    }
}

/// Keeps the second hash out of the template of a workload that runs without it, unless it has
/// changed. Call it on whatever is about to be applied over, or compared with, a live object.
pub(crate) fn spare_adopted_pods(desired: &mut Object, live: &Value) {
    let in_use = live["spec"]["template"]["metadata"]["annotations"].get(EXTRA_HASH).is_some();
    let recorded = live["metadata"]["annotations"][EXTRA_HASH].as_str();
    let Some(wanted) = desired.annotation(EXTRA_HASH) else { return };
    if in_use || recorded.is_some_and(|recorded| recorded != wanted) {
        return;
    }
    let path = in_template(EXTRA_HASH);
    desired.remove(&path);
    if desired.json["spec"]["template"]["metadata"]["annotations"] == json!({}) {
        desired.remove(&path[..path.len() - 1]);
    }
}

fn in_template(annotation: &str) -> [&str; 5] {
    ["spec", "template", "metadata", "annotations", annotation]
}

/// The texts to hash: PipeCD's, and the rest.
fn encode_inputs(workload: &Object, objects: &[Object]) -> (String, String) {
    // ConfigMaps sort before Secrets, which is the order that PipeCD hashes them in.
    let (mut shared, mut extra) = (BTreeMap::new(), BTreeMap::new());
    for mention in pods::mentions(workload) {
        let key = (mention.kind, mention.name.clone());
        let last = |fits: &dyn Fn(&Object) -> bool| objects.iter().rfind(|config| fits(config));
        let by_name = last(&|config| config.is("", mention.kind) && config.name() == mention.name)
            .filter(|_| !mention.projected);
        if let Some(config) = by_name {
            shared.insert(key.clone(), encode(config));
        }
        let Some(config) = last(&|config| pods::can_read(workload, &mention, config)) else {
            continue;
        };
        let plain = &config.json["stringData"];
        if by_name != Some(config) || plain.as_object().is_some_and(|plain| !plain.is_empty()) {
            extra.insert(key, format!("{}{}", encode(config), strings(plain, false)));
        }
    }
    (shared.into_values().collect(), extra.into_values().collect())
}

/// As Go's `encoding/json` writes it.
fn encode(config: &Object) -> String {
    let (json, is_secret) = (&config.json, config.kind() == "Secret");
    let mut fields = BTreeMap::from([
        ("data", strings(&json["data"], is_secret)),
        ("kind", config.kind().into()),
        ("name", config.name().into()),
    ]);
    if json["immutable"].is_boolean() {
        fields.insert("immutable", json["immutable"].clone());
    }
    if is_secret {
        fields.insert("type", text(&json["type"]).into());
    } else if json["binaryData"].as_object().is_some_and(|data| !data.is_empty()) {
        fields.insert("binaryData", strings(&json["binaryData"], true));
    }
    let mut encoded = json!(fields);
    encoded.sort_all_objects();
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(encoded.to_string(), escape)
}

/// A mapping after a trip through Go's types: base64 loses its line breaks, and null text is empty.
fn strings(data: &Value, base64: bool) -> Value {
    let Some(data) = data.as_object() else { return Value::Null };
    let typed = |value: &Value| match value {
        Value::String(text) if base64 => text.replace(['\r', '\n'], "").into(),
        Value::Null if !base64 => "".into(),
        other => other.clone(),
    };
    data.iter().map(|(key, value)| (key.clone(), typed(value))).collect()
}

fn hash(encoded: &str) -> String {
    const DIGITS: &[u8; 16] = b"gh2k456789mbcdtf";
    (Sha256::digest(encoded)[..5].iter())
        .flat_map(|byte| [byte >> 4, byte & 15])
        .map(|digit| char::from(DIGITS[usize::from(digit)]))
        .collect()
}
