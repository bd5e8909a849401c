//! Taking over what PipeCD deployed, and what Penstock deployed before it lost its disk.

use super::rig::*;
use crate::harness::*;

/// PipeCD's hash of the ConfigMap `app` with `k: v`.
const CONFIG_HASH: &str = "87m5g5hd76";

fn web(extra: Value) -> Value {
    let main =
        json!({"name": "main", "image": "web:1", "envFrom": [{"configMapRef": {"name": "app"}}]});
    let pod = json!({"containers": [with(main, extra)]});
    with(deployment("web", "web:1"), json!({"spec": {"template": {"spec": pod}}}))
}

fn probed(handler: Value) -> Value {
    web(
        json!({"livenessProbe": handler, "env": [{"name": "OLD", "value": "1"}], "ports": [{"containerPort": 80}]}),
    )
}

/// Deploys as PipeCD does, with real kubectl, and then adopts.
fn adopt_from(places: &[&str], flags: &[&str]) {
    let Some(mut kube) = Kube::new() else { return };
    let kubectl = |arguments: &[&str]| Some(Ran::of(kube.kubectl()?.args(arguments)).succeeds());
    let objects =
        [probed(json!({"tcpSocket": {"port": 80}})), config_map("app", json!({"k": "v"}))];
    let ids = json!({"pipecd.dev/managed-by": "piped", "pipecd.dev/application": "old-app", "pipecd.dev/piped": "old-piped"});
    let mut marked = objects.to_vec();
    marked.push(config_map("left-behind", json!({})));
    marked[0]["spec"]["template"]["metadata"]["annotations"] =
        json!({"pipecd.dev/config-hash": CONFIG_HASH});
    for (object, place) in (0..3).flat_map(|index| places.iter().map(move |place| (index, place))) {
        marked[object]["metadata"][place] = ids.clone();
    }
    kube.write("old.yaml", manifests(marked));
    let Some(_) = kubectl(&[&["apply", "-f", "old.yaml"], flags].concat()) else { return };
    // Old versions of kubectl have one name as a field manager, whatever they do.
    kubectl(&["rollout", "restart", "deployment/web", "--field-manager=kubectl-client-side-apply"]);
    kubectl(&["rollout", "status", "deployment/web"]);
    let before = kube.object("deployments", "web");

    kube.start();
    let prune = json!({"quickSync": {"prune": true}});
    kube.deploy(&kube.app("shop", objects.clone()).plugin("kubernetes", prune.clone()));
    let after = kube.object("deployments", "web");
    assert_eq!(
        (&after["spec"], &after["metadata"]["uid"]),
        (&before["spec"], &before["metadata"]["uid"])
    );
    assert_eq!(kube.names("configmaps"), ["app", "left-behind"]);

    let next = [
        web(json!({"livenessProbe": {"httpGet": {"port": 80}}})),
        objects[1].clone(),
        service("web"),
    ];
    kube.deploy(&kube.app("shop", next).plugin("kubernetes", prune));
    let container = &kube.object("deployments", "web")["spec"]["template"]["spec"]["containers"][0];
    for dropped in
        [&container["env"], &container["ports"], &container["livenessProbe"]["tcpSocket"]]
    {
        assert!(dropped.is_null(), "{container:#}");
    }
    for kind in ["deployments", "services"] {
        let labels = &kube.object(kind, "web")["metadata"]["labels"];
        assert_eq!(
            [&labels["pipecd.dev/application"], &labels["pipecd.dev/piped"]],
            ["old-app", "old-piped"]
        );
    }
}

#[test]
fn what_pipecd_v1_deployed_is_adopted_in_place() {
    adopt_from(&["labels", "annotations"], &[]);
}

#[test]
fn what_pipecd_v0_deployed_is_adopted_in_place() {
    adopt_from(&["annotations"], &[]);
}

#[test]
fn what_pipecd_applied_on_the_server_side_is_adopted_in_place() {
    adopt_from(&["labels", "annotations"], &["--server-side"]);
}

#[test]
fn a_field_that_leaves_git_in_the_adopting_commit_goes_too() {
    let Some(mut kube) = Kube::new() else { return };
    let Some(mut kubectl) = kube.kubectl() else { return };
    let secret = |data| manifest("v1", "Secret", "keys", json!({"stringData": data}));
    let old = [probed(json!({"tcpSocket": {"port": 80}})), secret(json!({"a": "1", "b": "2"}))];
    kube.write("old.yaml", manifests(old));
    Ran::of(kubectl.args(["apply", "-f", "old.yaml"])).succeeds();

    kube.start();
    // A probe with both handlers would be invalid.
    kube.deploy(
        &kube.app("shop", [probed(json!({"httpGet": {"port": 80}})), secret(json!({"a": "1"}))]),
    );
    assert_eq!(kube.object("secrets", "keys")["data"], json!({"a": "MQ=="}));
}

#[test]
fn on_an_empty_disk_no_pod_changes_and_nothing_is_pruned() {
    let Some(mut kube) = Kube::new() else { return };
    let hook = annotated(job("migrate", "migrate:1"), "helm.sh/hook", "pre-install,pre-upgrade");
    let objects = vec![web(json!({})), config_map("app", json!({"k": "v"})), hook];
    let app = |kube: &Kube, objects| {
        kube.app("shop", objects).plugin("kubernetes", json!({"quickSync": {"prune": true}}))
    };
    kube.start();
    kube.deploy(&app(&kube, [objects.clone(), vec![service("dropped")]].concat()));
    let pods = kube.objects("pods");
    kube.stop();

    std::fs::remove_dir_all(&kube.data_dir).unwrap();
    let commit = kube.commit(&app(&kube, objects));
    kube.start();
    kube.ends("shop", &commit, "SUCCESS");
    let uids =
        |pods: &[Value]| pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>();
    assert_eq!(uids(&kube.objects("pods")), uids(&pods));
    assert_eq!(kube.names("services"), ["dropped"]);
}
