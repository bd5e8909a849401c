use serde_json::{from_value, json};

use super::*;

const APPLICATION: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  futureField: kept
  selector: {matchLabels: {app: web}}
  template:
    spec:
      containers:
        - env: [{name: LEVEL, value: "1"}]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: external}}]
      volumes: [{projected: {sources: [{configMap: {name: settings}}]}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  clusterIP: 127.96.0.9
  externalTrafficPolicy: Local
  selector: {app: web}
  ports: [{port: 80, nodePort: 30080}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {a.yaml: "pools: [{weight: 100, mode: 'on'}]"}
"#;

fn canary(yaml: &str, options: Value, live: Option<u64>) -> Result<Vec<Object>> {
    let (objects, config) = (Object::all(yaml), ApplicationConfig::default());
    let live = live.map(|size| (objects[0].key(), size)).into_iter().collect();
    copies(Variant::Canary, &objects, &config, &from_value(options)?, &live)
}

#[test]
fn a_canary_has_its_own_service_and_configuration_and_loses_no_field() {
    let copies = canary(APPLICATION, json!({"createService": true}), None).unwrap();
    let [service, settings, web] = &copies[..] else { panic!("{copies:?}") };
    assert_eq!(
        [service, settings, web].map(Object::name),
        ["web-canary", "settings-canary", "web-canary"]
    );
    let selector = json!({"app": "web", "pipecd.dev/variant": "canary"});
    let expected = json!({"type": "ClusterIP", "selector": selector, "ports": [{"port": 80}]});
    assert_eq!(service.json["spec"], expected);
    assert_eq!(web.json["spec"]["selector"]["matchLabels"], selector);
    assert_eq!(web.json["spec"]["futureField"], "kept");
    let read: Vec<_> = pods::mentions(web).into_iter().map(|mention| mention.name).collect();
    assert_eq!(read, ["settings-canary", "external", "settings-canary"]);
}

#[test]
fn a_canary_is_sized_from_git_or_from_the_autoscaler() {
    let unsized_ = APPLICATION.replace("replicas: 4", "");
    for (yaml, replicas, live, expected) in [
        (APPLICATION, json!("30%"), None, 2),
        (APPLICATION, json!("30%"), Some(20), 6),
        (APPLICATION, json!(0), None, 1),
        (&unsized_, json!("3"), None, 3),
        (&unsized_, json!("50%"), Some(10), 5),
    ] {
        let copies = canary(yaml, json!({"replicas": replicas}), live).unwrap();
        assert_eq!(copies[1].json["spec"]["replicas"], expected, "{replicas} of {live:?}");
    }
}

#[test]
fn other_kinds_of_workload_have_variants() {
    for (kind, replicas) in [("StatefulSet", json!(1)), ("DaemonSet", json!(null))] {
        let yaml = APPLICATION.replace("Deployment", kind).replace("replicas: 4", "");
        let copy = canary(&yaml, json!({}), None).unwrap().pop().unwrap();
        assert_eq!((copy.kind(), copy.name()), (kind, "web-canary"));
        assert_eq!(copy.json["spec"]["replicas"], replicas);
    }
}

#[test]
fn a_copy_never_replaces_an_object_from_git() {
    let yaml = format!(
        "{APPLICATION}---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings-canary}}}}"
    );
    let error = canary(&yaml, json!({}), None).unwrap_err().to_string();
    assert!(error.contains("would overwrite ConfigMap settings-canary"), "{error}");
}

#[test]
fn a_patch_keeps_text_as_text_and_reaches_into_documents() {
    let level = "$.spec.template.spec.containers[0].env[0].value";
    let mut patches = json!([
        {"target": {"kind": "Deployment", "name": "web"}, "ops": [{"path": level, "value": "2"}]},
        {
            "target": {"kind": "ConfigMap", "name": "settings", "documentRoot": "$.data.'a.yaml'"},
            "ops": [{"op": "yaml-replace", "path": "$.pools[0].weight", "value": "10"}],
        },
    ]);
    let copies = canary(APPLICATION, json!({"patches": patches}), None).unwrap();
    let document = crate::render::documents("", text(&copies[0].json["data"]["a.yaml"])).unwrap();
    assert_eq!(document, [json!({"pools": [{"weight": 10, "mode": "on"}]})]);
    assert_eq!(copies[1].json["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"], "2");

    patches[0]["ops"][0]["path"] = "$.spec.absent".into();
    let error = canary(APPLICATION, json!({"patches": patches}), None).unwrap_err();
    assert_eq!(
        format!("{error:#}"),
        "cannot apply patches[0] to Deployment web (test.yaml): there is nothing at $.spec.absent"
    );
}
