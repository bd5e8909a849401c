//! Drift: what counts, what does not, and that a repair cures it.

use super::rig::*;
use crate::harness::*;

/// With a label for [`Kube::assert_no_drift_but_a_probe`] to change.
pub(super) fn probed(object: Value) -> Value {
    with(object, json!({"metadata": {"labels": {"probe": "git"}}}))
}

impl Kube {
    /// Waits for a diff that has `part`.
    #[track_caller]
    pub(super) fn until_drift(&self, application: &str, part: &str) -> String {
        let found = self.until(&format!("applications/{application}/diff"), |it| {
            text(&it["diff"]).contains(part)
        });
        text(&found["diff"]).to_owned()
    }

    /// SYNCED could be from before the edits. A diff that has one last edit, and only that, is not.
    #[track_caller]
    pub(super) fn assert_no_drift_but_a_probe(&self, application: &str, kind: &str, name: &str) {
        let label =
            |value| drop(self.edit(kind, name, json!({"metadata": {"labels": {"probe": value}}})));
        label("hand");
        let diff = self.until_drift(application, "metadata.labels.probe");
        assert_eq!(diff.lines().count(), 5, "{diff}");
        label("git");
        self.until_sync_status(application, "SYNCED");
    }

    /// Edits a Deployment's pod spec in place.
    pub(super) fn edit_pods(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut pod = self.object("deployments", name)["spec"]["template"]["spec"].take();
        edit(&mut pod);
        self.edit("deployments", name, json!({"spec": {"template": {"spec": pod}}}));
    }
}

/// Written in each way that the server rewords.
pub(super) fn reworded() -> Vec<Value> {
    let field = json!({"fieldRef": {"fieldPath": "metadata.name"}});
    let container = json!({
        "name": "main", "image": "web:1", "imagePullPolicy": "", "args": ["-a", "-b"],
        "env": [{"name": "A", "value": "1000m"}, {"name": "B", "value": ""}, {"name": "C", "valueFrom": field}],
        "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
        "resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}, "requests": {"cpu": 0.5}},
        "securityContext": {"allowPrivilegeEscalation": false},
    });
    let tolerations =
        json!([{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "Exists"}]);
    let pod = json!({"containers": [container], "hostNetwork": false, "volumes": [], "tolerations": tolerations});
    let template = json!({"metadata": {"creationTimestamp": null}, "spec": pod});
    let policy = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]});
    vec![
        probed(with(
            deployment("web", ""),
            json!({"spec": {"strategy": {}, "template": template}}),
        )),
        with(service("web"), json!({"spec": {"clusterIP": "", "type": "NodePort"}, "status": {}})),
        manifest("networking.k8s.io/v1", "NetworkPolicy", "web", json!({"spec": policy})),
        secret("hunter2-in-git"),
    ]
}

pub(super) fn secret(password: &str) -> Value {
    manifest("v1", "Secret", "login", json!({"stringData": {"password": password}}))
}

/// The start of `hunter2`, plain and in base64.
#[track_caller]
pub(super) fn assert_no_secret(shown: &str) {
    assert!(!shown.contains("hunter2") && !shown.contains("aHVudGVy"), "{shown}");
}

/// Reorders lists and adds to them, as admission and other controllers do.
pub(super) fn meddle(kube: &Kube) {
    kube.edit_pods("web", |pod| {
        pod["tolerations"].as_array_mut().unwrap().reverse();
        let variables = pod["containers"][0]["env"].as_array_mut().unwrap();
        variables.reverse();
        variables.push(json!({"name": "INJECTED", "value": "yes"}));
        pod["containers"]
            .as_array_mut()
            .unwrap()
            .insert(0, json!({"name": "mesh", "image": "mesh:1"}));
    });
    kube.edit("deployments", "web", json!({"metadata": {"annotations": {"team": "blue"}}}));
    kube.edit("secrets", "login", json!({"stringData": {"extra": "hunter2-extra"}}));
}

#[test]
fn a_hand_edit_is_pushed_with_its_field_values_and_manager() {
    let Some(mut kube) = Kube::new() else { return };
    let settings = config_map("settings", json!({"app.ini": "a=1\nb=2\nc=3\n"}));
    kube.start_unpolled(
        &[&kube.app("shop", [deployment("web", "web:1"), service("web"), settings])],
        &[],
    );
    kube.until_green("shop");

    kube.edit_pods("web", |pod| pod["containers"][0]["image"] = "web:9".into());
    let (object, field) = (
        format!("Deployment {}/web", kube.namespace),
        "spec.template.spec.containers[name=main].image",
    );
    let reason = format!(r#"{object}: {field} is "web:9" instead of "web:1" (changed by rig)"#);
    assert_eq!(kube.until_sync_status("shop", "OUT_OF_SYNC")["reason"], reason);
    let lines = format!("- {field}: \"web:1\"\n+ {field}: \"web:9\"  # changed by rig\n");
    assert_contains(&kube.cli(&["app", "diff", "shop"]).stdout, &lines);

    kube.edit("configmaps", "settings", json!({"data": {"app.ini": "a=1\nb=7\nc=3\n"}}));
    kube.until_drift("shop", "    (from line 2)\n-   b=2\n+   b=7\n");
    kube.edit("services", "web", json!({"spec": {"selector": {"tier": "gone"}}}));
    kube.until_drift("shop", "+ spec.selector.tier: \"gone\"  # changed by rig");
    kube.delete("services", "web");
    kube.until_drift("shop", "it is missing");
}

#[test]
fn the_servers_rewording_and_what_others_add_are_not_drift() {
    let Some(mut kube) = Kube::new() else { return };
    kube.start_unpolled(&[&kube.app("shop", reworded())], &[]);
    kube.until_green("shop");
    meddle(&kube);
    kube.assert_no_drift_but_a_probe("shop", "deployments", "web");

    // Each of these looks like one of those, and is not.
    kube.edit_pods("web", |pod| {
        let main = &mut pod["containers"][1];
        main["args"] = json!(["-b", "-a"]);
        main["env"][2]["value"] = "1".into();
        main["securityContext"] = json!({});
    });
    let diff = kube.until_drift("shop", "args[0]: \"-b\"");
    assert_contains(&diff, "env[name=A].value: \"1\"");
    assert_contains(&diff, "allowPrivilegeEscalation: (absent)");
}

#[test]
fn replicas_are_not_drift_while_an_autoscaler_has_them() {
    let Some(mut kube) = Kube::new() else { return };
    let scaler = |name| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        let spec = json!({"scaleTargetRef": target, "maxReplicas": 9});
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, json!({"spec": spec}))
    };
    kube.create("horizontalpodautoscalers", &scaler("api"));
    let objects = [probed(deployment("web", "web:1")), scaler("web"), deployment("api", "api:1")];
    kube.start();
    kube.deploy(&kube.app("shop", objects));
    for name in ["api", "web"] {
        kube.edit("deployments", name, json!({"spec": {"replicas": 3}}));
    }
    kube.assert_no_drift_but_a_probe("shop", "deployments", "web");
    kube.delete("horizontalpodautoscalers", "api");
    kube.until_drift("shop", "+ spec.replicas: 3");
}

#[test]
fn ignored_fields_and_objects_are_not_drift() {
    let Some(mut kube) = Kube::new() else { return };
    let ignored = ["spec.replicas", "spec.template.spec.containers.0.image"]
        .map(|path| format!("apps/v1:Deployment:{}:web#{path}", kube.namespace));
    let scratch = annotated(
        config_map("scratch", json!({"a": "1"})),
        "pipecd.dev/ignore-drift-detection",
        "true",
    );
    let shop = kube.app("shop", [probed(deployment("web", "web:1")), scratch]);
    kube.start_unpolled(&[&shop.spec(json!({"driftDetection": {"ignoreFields": ignored}}))], &[]);
    kube.until_green("shop");
    kube.edit("configmaps", "scratch", json!({"data": {"a": "2"}}));
    kube.edit("deployments", "web", json!({"spec": {"replicas": 1}}));
    kube.edit_pods("web", |pod| pod["containers"][0]["image"] = "web:9".into());
    kube.assert_no_drift_but_a_probe("shop", "deployments", "web");
}

#[test]
fn a_changed_secret_is_drift_and_its_values_are_nowhere() {
    let Some(mut kube) = Kube::new().filter(|kube| kube.kubectl().is_some()) else { return };
    kube.start_unpolled(&[&kube.app("shop", [secret("hunter2-in-git")])], &[]);
    kube.until_green("shop");
    // This leaves the value in an annotation as well.
    kube.write("secret.json", secret("hunter2-by-hand").to_string());
    Ran::of(kube.kubectl().unwrap().args(["apply", "-f", "secret.json"])).succeeds();
    let diff = kube
        .until_drift("shop", "+ data.password: (hidden)  # changed by kubectl-client-side-apply");
    let (shop, events) = (kube.get("applications/shop"), kube.get("events"));
    assert_no_secret(&format!("{diff}{shop}{events}{}", kube.log()));
}

#[test]
fn a_repair_cures_each_kind_of_drift() {
    let Some(mut kube) = Kube::new() else { return };
    let repair = json!({"trigger": {"onOutOfSync": {"disabled": false, "minWindow": "1ms"}}});
    kube.start();
    kube.deploy(&kube.app("shop", reworded()).spec(repair));
    kube.until_green("shop");
    kube.edit_pods("web", |pod| {
        let main = &mut pod["containers"][0];
        main["image"] = "web:9".into();
        main["args"] = json!(["-a", "-b", "-c"]);
        main["env"].as_array_mut().unwrap().remove(0);
    });
    kube.edit("secrets", "login", json!({"stringData": {"password": "other"}}));
    kube.delete("services", "web");
    wait_until("the Service to be back", || kube.find("services", "web").is_some());
    kube.until_green("shop");
    let pod = &kube.object("deployments", "web")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!((&pod["image"], &pod["args"]), (&json!("web:1"), &json!(["-a", "-b"])));
    assert_eq!(list(&pod["env"]).len(), 3);
    assert_eq!(kube.object("secrets", "login")["data"]["password"], "aHVudGVyMi1pbi1naXQ=");
}

#[test]
fn a_sync_cures_an_edit_that_replaced_a_list_item_or_an_alternative() {
    let Some(mut kube) = Kube::new() else { return };
    kube.start();
    kube.deploy(&kube.app("shop", reworded()));
    kube.edit("services", "web", json!({"spec": {"ports": [{"port": 81}]}}));
    kube.edit_pods("web", |pod| {
        pod["containers"][0]["env"][2] = json!({"name": "C", "value": "fixed"})
    });
    kube.until_drift("shop", "spec.ports[port=80,protocol=TCP]");
    kube.until_drift("shop", "env[name=C].valueFrom");
    let sync = kube.json(&["app", "sync", "shop"]);
    kube.cli(&["deployment", "wait", text(&sync["id"])]).succeeds();
    kube.until_green("shop");
    assert_eq!(list(&kube.object("services", "web")["spec"]["ports"]).len(), 1);
}

fn pipeline(stages: Value) -> Vec<Value> {
    list(&stages).iter().map(|one| json!({"name": one[0], "with": one[1]})).collect()
}

#[test]
fn what_a_blue_green_pipeline_leaves_is_not_drift_but_a_switch_by_hand_is() {
    let Some(mut kube) = Kube::new() else { return };
    let select = |variant| json!({"spec": {"selector": {"pipecd.dev/variant": variant}}});
    let hook = annotated(job("migrate", "migrate:1"), "helm.sh/hook", "pre-install,pre-upgrade");
    let hook = annotated(hook, "helm.sh/hook-delete-policy", "hook-succeeded");
    let objects =
        [probed(deployment("web", "web:1")), with(service("web"), select("primary")), hook];
    let stages = pipeline(json!([
        ["K8S_CANARY_ROLLOUT", {"createService": true}],
        ["K8S_PRIMARY_ROLLOUT", {"createService": true, "addVariantLabelToSelector": true}],
        ["K8S_TRAFFIC_ROUTING", {"all": "canary"}],
    ]));
    kube.start_unpolled(&[&kube.app("shop", objects).stages(stages)], &[]);
    let shop = kube.until_green("shop");
    for name in ["web-canary", "web-primary"] {
        assert!(list(&shop["resources"]).iter().any(|one| one["name"] == name), "{shop:#}");
    }
    kube.assert_no_drift_but_a_probe("shop", "deployments", "web");
    let weights = || kube.json(&["app", "traffic", "shop"])[0]["weights"].clone();
    assert_eq!(weights(), json!({"primary": 0, "canary": 100, "baseline": 0}));

    kube.edit("services", "web", select("baseline"));
    kube.until_drift("shop", "+ spec.selector.pipecd.dev/variant: \"baseline\"  # changed by rig");
    assert_eq!(weights(), json!({"primary": 0, "canary": 0, "baseline": 100}));
}

#[test]
fn routed_weights_are_read_from_the_cluster_and_are_drift_only_if_set_by_hand() {
    let Some(mut kube) = Kube::new() else { return };
    let crd = definition("networking.istio.io", "VirtualService");
    let to = |subset, weight| json!({"destination": {"host": "web", "subset": subset}, "weight": weight});
    let routes = |route| json!({"spec": {"http": [{"name": "main", "route": route}]}});
    let router = manifest(
        "networking.istio.io/v1",
        "VirtualService",
        "web",
        routes(json!([to("primary", 100)])),
    );
    let shop = kube.app("shop", [probed(deployment("web", "web:1")), service("web"), router, crd]);
    let stages = pipeline(
        json!([["K8S_SYNC", {}], ["K8S_CANARY_ROLLOUT", {}], ["K8S_TRAFFIC_ROUTING", {"canary": 20}]]),
    );
    let shop =
        shop.plugin("kubernetes", json!({"trafficRouting": {"method": "istio"}})).stages(stages);
    kube.start_unpolled(&[&shop], &[]);
    kube.until_green("shop");
    kube.assert_no_drift_but_a_probe("shop", "deployments", "web");
    let canary = || kube.json(&["app", "traffic", "shop"])[0]["weights"]["canary"].clone();
    assert_eq!(canary(), 20);

    let by_hand = routes(json!([to("primary", 30), to("canary", 70)]));
    kube.edit("virtualservices.networking.istio.io", "web", by_hand);
    assert_contains(&kube.until_drift("shop", "spec.http[0].route"), "changed by rig");
    assert_eq!(canary(), 70);
}
