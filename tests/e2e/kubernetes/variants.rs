//! Canaries of what PipeCD cannot make one of.

use super::rig::*;
use crate::harness::*;

#[test]
fn an_autoscaled_stateful_set_gets_a_canary_behind_an_http_route() {
    let Some(mut kube) = Kube::new() else { return };
    // A cluster of its own, since other tests may define HTTPRoutes too.
    let Some(cluster) = penstock_rigs::Cluster::start() else { return };
    let (api, namespace) = (cluster.api(), kube.namespace.clone());
    create_namespace(&cluster, &namespace);
    let routes = definition("gateway.networking.k8s.io", "HTTPRoute");
    let routes = annotated(routes, "api-approved.kubernetes.io", "unapproved, a stand-in");
    api.create(&kube.collection("customresourcedefinitions"), &routes);
    let target = json!({"name": "rig", "config": {"kubeConfigPath": cluster.kubeconfig()}});
    kube.configure_plugin(json!({"name": "kubernetes", "deployTargets": [target]}));
    kube.start();

    let shop = |image| {
        let set = with(
            deployment("web", image),
            json!({"kind": "StatefulSet", "spec": {"serviceName": "web"}}),
        );
        let scaled = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"});
        let scaler = json!({"spec": {"scaleTargetRef": scaled, "maxReplicas": 9}});
        let route = json!({"spec": {"rules": [{"backendRefs": [{"name": "web", "port": 80}]}]}});
        let objects = [
            set,
            service("web"),
            manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", scaler),
            manifest("gateway.networking.k8s.io/v1", "HTTPRoute", "web", route),
        ];
        kube.app("shop", objects)
            .plugin("kubernetes", json!({"trafficRouting": {"method": "gateway"}}))
    };
    let path = |kind, name| format!("{}/{name}", kube.collection(kind));
    let backends = || {
        let route = api.get(&path("httproutes.gateway.networking.k8s.io", "web")).unwrap();
        route["spec"]["rules"][0]["backendRefs"].clone()
    };
    kube.deploy(&shop("web:1"));
    api.patch(&path("statefulsets", "web"), &json!({"spec": {"replicas": 6}}));

    kube.hold("look");
    let commit = kube.commit(&shop("web:2").stages([
        json!({"name": "K8S_CANARY_ROLLOUT", "with": {"replicas": "50%"}}),
        json!({"name": "K8S_TRAFFIC_ROUTING", "with": {"canary": 20}}),
        step("look"),
        stage("K8S_CANARY_CLEAN"),
    ]));
    kube.until_stage("shop", &commit, 2);
    assert_eq!(api.get(&path("statefulsets", "web-canary")).unwrap()["status"]["readyReplicas"], 3);
    assert!(api.get(&path("services", "web-canary")).is_some());
    let to = |name, weight| json!({"name": name, "port": 80, "weight": weight});
    assert_eq!(backends(), json!([to("web", 80), to("web-canary", 20)]));
    assert_contains(&kube.cli(&["app", "traffic", "shop"]).succeeds(), "20");

    kube.release("look");
    kube.ends("shop", &commit, "SUCCESS");
    assert_eq!(backends(), json!([{"name": "web", "port": 80}]));
    assert_eq!(api.get(&path("statefulsets", "web-canary")), None);
}
