//! PipeCD's own examples deploy, and then take a new image through their pipelines.
//!
//! They are copied from `../shared/corpus`, or from `PENSTOCK_CORPUS`, with these changes: each
//! gets a namespace, waits are shortened, and anyone may approve.

use std::io::Write;
use std::path::{Path, PathBuf};

use penstock_rigs::{Cluster, Git, require};
use penstock_sdk::Manifest;

use super::rig::{Kube, create_namespace, definition};
use crate::harness::*;

/// Only these are copied, so that no example that is added later can make a test fetch anything.
const DEPLOYED: [&str; 15] = [
    "v0/deployment-chain/simple",
    "v0/kubernetes/bluegreen",
    "v0/kubernetes/canary",
    "v0/kubernetes/canary-patch",
    "v0/kubernetes/kustomize-local-base",
    "v0/kubernetes/mesh-istio-canary",
    "v0/kubernetes/script-run",
    "v0/kubernetes/simple",
    "v0/kubernetes/wait-approval",
    "v1/canary_rollout_with_create_service",
    "v1/canary_rollout_with_patch",
    "v1/prune_rollback/running",
    "v1/prune_rollback/target",
    "v1/traffic_routing_istio",
    MISLABELLED,
];
/// It syncs, but its pipeline is refused, as PipeCD refuses it: its primary's pods are labelled as
/// a canary's, so its Service would select none of them.
const MISLABELLED: &str = "v1/traffic_routing_pod_selector";
const BASE: &str = "v0/local-modules/kustomize-bases/helloworld";

/// None in the corpus has a remote chart or base. One that did would belong here.
const LEFT_OUT: [(&str, &str); 2] = [
    ("v0/kubernetes/analysis-by-metrics", "it needs a Prometheus with its metrics"),
    ("v0/kubernetes/secret-management", "its secret is encrypted for a key that we do not have"),
];

#[test]
fn the_examples_of_pipecd_deploy() {
    let Some(corpus) = corpus() else { return };
    let (Some(mut kube), Some(_)) = (Kube::new(), require("kustomize")) else { return };
    for entry in std::fs::read_dir(corpus.join("v0/kubernetes")).unwrap() {
        let name = format!("v0/kubernetes/{}", entry.unwrap().file_name().display());
        let is_left_out = LEFT_OUT.iter().any(|(left_out, _)| *left_out == name);
        assert!(DEPLOYED.contains(&&*name) || is_left_out, "{name} is in neither list");
    }
    // They need two versions of Istio's kinds, which other tests define otherwise.
    let Some(cluster) = Cluster::start() else { return };
    for kind in ["VirtualService", "DestinationRule", "Gateway"] {
        let mut crd = definition("networking.istio.io", kind);
        let versions = crd["spec"]["versions"].as_array_mut().unwrap();
        versions.push(with(versions[0].clone(), json!({"name": "v1beta1", "storage": false})));
        cluster.api().create(&kube.collection("customresourcedefinitions"), &crd);
    }
    let target = json!({"name": "rig", "config": {"kubeConfigPath": cluster.kubeconfig()}});
    kube.configure_plugin(json!({"name": "kubernetes", "deployTargets": [target]}));
    DEPLOYED.iter().for_each(|example| create_namespace(&cluster, &name(example)));
    kube.start();

    for tag in ["v0.0.1-first", "v0.0.2-second"] {
        DEPLOYED.iter().chain([&BASE]).for_each(|one| copy(&corpus, one, &kube.git, tag));
        let commit = kube.git.commit(tag);
        for name in DEPLOYED.map(name) {
            let deployment = approve_to_the_end(&kube, &name, &commit);
            if name == self::name(MISLABELLED) && tag.ends_with("second") {
                assert_status(&deployment, "FAILURE");
                assert_contains(text(&deployment["reason"]), "needs `pipecd.dev/variant: primary`");
                assert_eq!(deployment["rollback"], "SUCCESS");
                continue;
            }
            assert!(
                deployment["status"] == "SUCCESS",
                "{deployment:#}\n{}",
                kube.stage_log(&deployment)
            );
            let live = cluster.api().get(&format!("/apis/apps/v1/namespaces/{name}/deployments"));
            let live = live.unwrap();
            let has_it = |one: &&Value| one["spec"]["template"].to_string().contains(tag);
            // Two of the pipelines stop at the canary, and the others clean it up.
            let stays = name.contains("canary-rollout-with") && tag.ends_with("second");
            assert_eq!(list(&live["items"]).iter().filter(has_it).count(), 1, "{name}: {live:#}");
            assert_eq!(list(&live["items"]).len(), 1 + usize::from(stays), "{name}: {live:#}");
        }
    }
}

fn corpus() -> Option<PathBuf> {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus");
    let corpus = std::env::var_os("PENSTOCK_CORPUS").map_or(beside, PathBuf::from);
    if !corpus.is_dir() {
        // The test harness would swallow `eprintln!`. The corpus is not ours, so CI may lack it.
        let line = format!("skipped: kubernetes::corpus: there is no {}\n", corpus.display());
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    corpus.is_dir().then_some(corpus)
}

/// Of its application and its namespace; some examples share their own.
fn name(example: &str) -> String {
    example.replace(['/', '_'], "-")
}

fn copy(corpus: &Path, example: &str, git: &Git, tag: &str) {
    for entry in std::fs::read_dir(corpus.join(example)).unwrap() {
        let file = Path::new(example).join(entry.unwrap().file_name());
        let content = std::fs::read_to_string(corpus.join(&file)).unwrap();
        if file.ends_with("app.pipecd.yaml") {
            git.write(&file, adapt(&content, example).to_string());
            continue;
        }
        let retag = |line: &str| match line.rsplit_once(':') {
            Some((start, _)) if start.contains("image: ") => format!("{start}:{tag}\n"),
            Some((start, _)) if start.ends_with("newTag") => format!("{start}: {tag}\n"),
            _ => format!("{line}\n"),
        };
        git.write(&file, content.lines().map(retag).collect::<String>());
    }
}

fn adapt(file: &str, example: &str) -> Value {
    let mut file: Value = Manifest::parse(example, file.as_bytes()).unwrap()[0].decode().unwrap();
    let is_v1 = file["kind"] == "Application";
    let spec = &mut file["spec"];
    spec["name"] = name(example).into();
    let settings = if is_v1 { &mut spec["plugins"]["kubernetes"] } else { &mut *spec };
    settings["input"]["namespace"] = name(example).into();
    let stages = spec.pointer_mut("/pipeline/stages").and_then(Value::as_array_mut);
    for options in
        stages.into_iter().flatten().filter_map(|one| one.get_mut("with")?.as_object_mut())
    {
        options.remove("approvers");
        for (key, value) in options {
            match key.as_str() {
                "duration" => *value = "10ms".into(),
                "run" | "onRollback" => *value = text(value).replace("sleep 10", "sleep 0").into(),
                _ => {}
            }
        }
    }
    file
}

fn approve_to_the_end(kube: &Kube, name: &str, commit: &str) -> Value {
    let waits = |one: &Value| stage_statuses(one).iter().any(|s| s == "WAIT_APPROVAL RUNNING");
    let deployment =
        kube.until_deployment(name, commit, |one| waits(one) || !one["completedAt"].is_null());
    if waits(&deployment) {
        kube.act("approve", &deployment);
    }
    kube.ended(name, commit)
}
