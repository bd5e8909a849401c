//! The comparison alone, which is all there is to go by when a dry run is forbidden.

use serde_json::{Value, json};

use super::ignore::Ignored;
use super::path::Path;
use super::{change, differences};
use crate::object::Object;

/// The paths that differ beyond doubt. `owned` is the live spec's set of fields.
fn sure(wanted: Value, live: Value, owned: Value) -> Vec<String> {
    let managed = json!([{"manager": "someone", "fieldsV1": {"f:spec": owned}}]);
    let live = json!({"metadata": {"managedFields": managed}, "spec": live});
    let found = differences(&json!({"spec": wanted}), &live, &live);
    found.iter().filter(|one| !one.doubtful).map(|one| one.path.to_string()).collect()
}

const NONE: [&str; 0] = [];

#[test]
fn quantities_are_equal_by_amount_and_other_text_is_not() {
    let spec = |cpu: Value, memory: &str| json!({"limits": {"cpu": cpu, "memory": memory}});
    let differ = |a, b| sure(a, b, json!({".": {}}));
    assert_eq!(differ(spec("1000m".into(), "1024Mi"), spec("1".into(), "1Gi")), NONE);
    assert_eq!(differ(spec(0.1.into(), "1e3"), spec("100m".into(), "1k")), NONE);
    assert_eq!(differ(spec(1.into(), "1G"), spec("1".into(), "1Gi")), ["spec.limits.memory"]);
    assert_eq!(differ(json!({"value": "1000m"}), json!({"value": "1"})), ["spec.value"]);
}

#[test]
fn the_items_of_a_keyed_list_are_found_by_key_among_those_of_others() {
    let owned = json!({"f:ports": {r#"k:{"port":53,"protocol":"UDP"}"#: {}, r#"k:{"port":53,"protocol":"TCP"}"#: {}}});
    let port = |protocol: &str, name: &str| json!({"port": 53, "protocol": protocol, "name": name});
    let live = json!({"ports": [port("UDP", "udp"), {"port": 1}, port("TCP", "tcp")]});
    let wanting =
        |name| sure(json!({"ports": [{"port": 53, "name": name}]}), live.clone(), owned.clone());
    assert_eq!(wanting("tcp"), NONE);
    assert_eq!(wanting("udp"), ["spec.ports[port=53,protocol=TCP].name"]);
}

#[test]
fn order_counts_in_arguments_and_not_in_tolerations() {
    let differ = |field: &str, live| {
        sure(json!({field: ["a", "b"]}), json!({field: live}), json!({format!("f:{field}"): {}}))
    };
    assert_eq!(differ("args", json!(["b", "a"])), ["spec.args[0]", "spec.args[1]"]);
    assert_eq!(differ("args", json!(["a", "b", "c"])), ["spec.args"]);
    assert_eq!(differ("tolerations", json!(["b", "a"])), NONE);
    assert_eq!(differ("tolerations", json!(["a", "a"])), ["spec.tolerations[1]"]);
}

#[test]
fn an_entry_added_to_a_selector_counts_and_a_default_does_not() {
    let differ = |field: &str| {
        let owned = json!({format!("f:{field}"): {}});
        sure(json!({field: {"a": "1"}}), json!({field: {"a": "1", "b": "2"}}), owned)
    };
    assert_eq!(differ("selector"), ["spec.selector.b"]);
    assert_eq!(differ("fieldRef"), NONE);
}

#[test]
fn an_empty_value_may_be_dropped_or_defaulted_but_not_overruled() {
    let wanted = json!({"hostNetwork": false, "clusterIP": "", "volumes": [], "replicas": 0});
    let live = json!({"clusterIP": "127.96.0.9", "replicas": 3});
    assert_eq!(sure(wanted, live, json!({".": {}})), ["spec.replicas"]);
}

#[test]
fn no_value_of_a_secret_is_shown() {
    let secret = |value: &str| {
        let metadata = json!({"name": "s", "annotations": {"copy": value}});
        let json = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"k": value}});
        Object::new(json, "s.yaml")
    };
    let (old, new) = (secret("one\ntwo"), secret("three\nfour"));
    let live = new.json;
    let found = differences(&old.json, &live, &live);
    let show = |one: &super::Difference| {
        change(&old.key(), &one.path, [one.wanted.as_ref(), one.found.as_ref()], ["", ""])
    };
    let mut shown: Vec<_> = found.iter().map(show).collect();
    shown.sort();
    let hidden = |path| format!("- {path}: (hidden)\n+ {path}: (hidden)\n");
    assert_eq!(shown, ["data.k", "metadata.annotations.copy"].map(hidden));
}

#[test]
fn an_ignored_path_hides_itself_and_what_is_below() {
    let metadata = json!({"name": "a:b", "namespace": "shop"});
    let object =
        Object::new(json!({"apiVersion": "x.test/v2", "kind": "K", "metadata": metadata}), "");
    let hides = |entry: &str| {
        Ignored::parse(&[entry.into()]).unwrap().hides(&object, &Path::of(&["spec", "size", "max"]))
    };
    assert!(hides("x.test/v1:K:shop:a:b#spec.size") && hides("x.test/v1:K::a:b#spec.size.max"));
    assert!(!hides("x.test/v1:K:shop:a:b#spec.si") && !hides("x.test/v1:K:blog:a:b#spec"));
    assert!(Ignored::parse(&["K:web#spec".into()]).is_err());
}
