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

#[cfg(test)]
mod tests {
    use super::*;

    fn hashed(volume: Value, config: Value) -> Object {
        let spec = json!({"template": {"spec": {"volumes": [volume]}}});
        let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec});
        let mut objects = [Object::new(web, "web.yaml"), Object::new(config, "config.yaml")];
        objects[1].set(&["apiVersion"], "v1");
        add_config_hashes(&mut objects);
        objects[0].clone()
    }

    fn with_password(password: Option<&str>) -> Object {
        let plain = password.map(|password| json!({"password": password}));
        let secret = json!({"kind": "Secret", "metadata": {"name": "db"}, "stringData": plain});
        hashed(json!({"secret": {"secretName": "db"}}), secret)
    }

    fn annotations(workload: &Object) -> &Value {
        &workload.json["spec"]["template"]["metadata"]["annotations"]
    }

    #[test]
    fn the_hash_is_pipecds() {
        let map = json!({"kind": "ConfigMap", "metadata": {"name": "app"}, "data": {"k": "v"}});
        let web = hashed(json!({"configMap": {"name": "app"}}), map);
        assert_eq!(*annotations(&web), json!({CONFIG_HASH: "87m5g5hd76"}));
        let secret = json!({"kind": "Secret", "type": "my-type", "data": {"one": ""}});
        let web = hashed(json!({"secret": {"secretName": ""}}), secret);
        assert_eq!(*annotations(&web), json!({CONFIG_HASH: "74bd68bm66"}));
    }

    #[test]
    fn the_encoding_is_gos() {
        let map = json!({
            "kind": "ConfigMap",
            "immutable": false,
            "binaryData": {"b": "AA\n==\n"},
            "data": {"z": "<é&>\u{2028}", "a": null},
        });
        let expected = concat!(
            r#"{"binaryData":{"b":"AA=="},"data":{"a":"","z":"\u003cé\u0026\u003e\u2028"},"#,
            r#""immutable":false,"kind":"ConfigMap","name":""}"#
        );
        assert_eq!(encode(&Object::new(map, "")), expected);
        let empty = Object::new(json!({"kind": "ConfigMap", "binaryData": {}}), "");
        assert_eq!(encode(&empty), r#"{"data":null,"kind":"ConfigMap","name":""}"#);
    }

    #[test]
    fn adoption_restarts_nothing_and_the_next_change_to_string_data_does() {
        let mut pipecds = with_password(None);
        pipecds.remove(&["metadata"]);
        let over = |live: &Object, password| {
            let mut desired = with_password(Some(password));
            spare_adopted_pods(&mut desired, &live.json);
            desired
        };
        let adopted = over(&pipecds, "one");
        assert_eq!(adopted.json["spec"], pipecds.json["spec"]);
        assert_eq!(over(&adopted, "one"), adopted);

        let changed = over(&adopted, "two");
        assert_ne!(annotations(&changed), annotations(&adopted));
        assert_eq!(over(&changed, "two"), changed);
        assert_ne!(annotations(&over(&changed, "one")), annotations(&changed));
        let first = over(&with_password(None), "one");
        assert_ne!(annotations(&first), annotations(&with_password(None)));
    }

    #[test]
    fn a_projected_volume_counts_only_in_the_second_hash() {
        let [one, two] = ["one", "two"].map(|value| {
            let map = json!({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": value}});
            hashed(json!({"projected": {"sources": [{"configMap": {"name": "a"}}]}}), map)
        });
        assert_eq!(annotations(&one)[CONFIG_HASH], Value::Null);
        assert_ne!(annotations(&one), annotations(&two));
    }
}
