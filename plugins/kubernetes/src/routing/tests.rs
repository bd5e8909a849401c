use serde_json::{from_value, json};

use super::*;
use crate::config::TrafficOptions;

const APPLICATION: &str = "
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {selector: {app: web, pipecd.dev/variant: primary}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: mesh, namespace: shop}
spec:
  http:
    - name: main
      route:
        - destination: {host: web.shop.svc.cluster.local, port: {number: 80}}
          headers: {request: {set: {a: b}}}
          weight: 80
        - {destination: {host: legacy}, weight: 20}
    - {name: pinned, route: [{destination: {host: web, subset: primary}}]}
    - {name: moved, redirect: {uri: /}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: edge, namespace: shop}
spec:
  rules:
    - backendRefs: [{name: web, port: 80, weight: 75}, {name: legacy, port: 81, weight: 25}]
    - backendRefs: [{name: web, namespace: other}]
";

/// The router's `spec`, and the weights that are read back from it.
fn routed(routing: Value, options: Value) -> Result<(Value, Vec<String>)> {
    let config = ApplicationConfig { traffic_routing: from_value(routing)?, ..Default::default() };
    let (objects, split) =
        (Object::all(APPLICATION), from_value::<TrafficOptions>(options)?.split()?);
    let suffixes = Suffixes { canary: "next".to_owned(), ..Default::default() };
    let router = route(&objects, &config, split, &suffixes)?.remove(0).json;
    let read = weights(&router, &objects, &config).into_iter();
    Ok((
        router["spec"].clone(),
        read.map(|route| format!("{}: {}", route.name, route.split)).collect(),
    ))
}

#[test]
fn a_selector_moves_everything() {
    let (spec, read) = routed(json!({}), json!({"all": "canary"})).unwrap();
    assert_eq!(spec["selector"], json!({"app": "web", "pipecd.dev/variant": "canary"}));
    assert_eq!(read, ["Service shop/web: primary 0%, canary 100%, baseline 0%"]);
}

#[test]
fn istio_keeps_ports_headers_and_the_share_of_other_hosts() {
    let routing = json!({"method": "istio", "istio": {"editableRoutes": ["main", "moved"]}});
    let (spec, read) = routed(routing, json!({"canary": "25%"})).unwrap();
    let to = |subset, weight| {
        let host = "web.shop.svc.cluster.local";
        json!({
            "destination": {"host": host, "subset": subset, "port": {"number": 80}},
            "headers": {"request": {"set": {"a": "b"}}},
            "weight": weight,
        })
    };
    let legacy = json!({"destination": {"host": "legacy"}, "weight": 20});
    assert_eq!(spec["http"][0]["route"], json!([to("primary", 60), to("canary", 20), legacy]));
    assert_eq!(spec["http"][2], json!({"name": "moved", "redirect": {"uri": "/"}}));
    assert_eq!(
        read,
        [
            "VirtualService shop/mesh, route main: primary 75%, canary 25%, baseline 0%",
            "VirtualService shop/mesh, route pinned: primary 100%, canary 0%, baseline 0%",
        ]
    );
}

#[test]
fn istio_host_chooses_the_destination() {
    let routing = json!({"method": "istio", "istio": {"host": "legacy"}});
    let (spec, _) = routed(routing, json!({"canary": 50})).unwrap();
    let canary = json!({"destination": {"host": "legacy", "subset": "canary"}, "weight": 10});
    assert_eq!(spec["http"][0]["route"][1], canary);
}

#[test]
fn an_http_route_shares_only_the_applications_part() {
    let options = json!({"canary": 10, "baseline": 10});
    let (spec, read) = routed(json!({"method": "gateway"}), options).unwrap();
    let to = |name, port, weight| json!({"name": name, "port": port, "weight": weight});
    assert_eq!(
        spec["rules"][0]["backendRefs"],
        json!([
            to("web", 80, 240),
            to("web-next", 80, 30),
            to("web-baseline", 80, 30),
            to("legacy", 81, 100)
        ])
    );
    assert_eq!(spec["rules"][1]["backendRefs"], json!([{"name": "web", "namespace": "other"}]));
    assert_eq!(read, ["HTTPRoute shop/edge, route 0: primary 80%, canary 10%, baseline 10%"]);
}

#[test]
fn routing_that_would_not_do_as_asked_is_refused() {
    let istio = |settings| json!({"method": "istio", "istio": settings});
    let some = json!({"canary": 10});
    for (routing, options, cause) in [
        (json!({}), &some, "all traffic to one variant"),
        (json!({}), &json!({}), "give all, primary"),
        (json!({}), &json!({"primary": 50, "canary": 10}), "add up to 60%"),
        (json!({}), &json!({"canary": 101}), "from 0 to 100"),
        (istio(json!({"host": "typo"})), &some, "no HTTP route of VirtualService shop/mesh"),
        (istio(json!({"editableRoutes": ["typo"]})), &some, "editableRoutes names typo"),
        (istio(json!({"virtualService": {"name": "typo"}})), &some, "no VirtualService"),
    ] {
        let error = routed(routing, options.clone()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
