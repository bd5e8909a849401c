//! Where manifests come from: plain files, Kustomize and Helm.

mod helm;
mod tools;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use penstock_rigs::require;

use super::rig::{Kube, config_map, deployment, manifest, manifests};
use crate::harness::*;

const SECRET: &str = "hunter2-4711";

/// An application in the test's namespace, with this `input` and no files yet.
fn app(kube: &Kube, name: &str, input: Value) -> App {
    let input = with(json!({"namespace": kube.namespace}), input);
    App::new(name).plugin("kubernetes", json!({"input": input}))
}

fn setting(kube: &Kube, name: &str) -> Value {
    kube.object("configmaps", name)["data"]["setting"].clone()
}

/// Starts the daemon with a PATH that has these programs alone. Each notes its arguments in `runs`.
fn start_with_only(kube: &mut Kube, programs: &[&str]) -> Option<()> {
    for name in programs {
        let (real, runs) = (require(name)?, kube.path("runs"));
        let script = format!("#!/bin/sh\necho {name} \"$@\" >>{runs:?}\nexec {real:?} \"$@\"\n");
        kube.write(&format!("scripts/{name}"), script);
        fs::set_permissions(
            kube.path(&format!("scripts/{name}")),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    let mut command = kube.run_command();
    command.env("PATH", kube.path("scripts")).env("HOME", kube.root());
    command.env("KUBECONFIG", kube.path("none"));
    kube.start_command(&mut command);
    Some(())
}

fn runs(kube: &Kube, start: &str) -> usize {
    kube.read("runs").lines().filter(|line| line.starts_with(start)).count()
}

/// Commits the applications together. Each must fail, and say its cause but not the secret.
fn assert_refused(kube: &Kube, cases: &[(App, &str)]) {
    for (application, _) in cases {
        application.write(&kube.git);
    }
    let commit = kube.git.commit("Make mistakes");
    for (application, cause) in cases {
        let deployment = kube.ends(application.name(), &commit, "FAILURE");
        let said = format!("{}\n{}", text(&deployment["reason"]), kube.stage_log(&deployment));
        assert_contains(&said, cause);
        assert!(!said.contains(SECRET), "{said}");
    }
    assert!(!kube.log().contains(SECRET));
}

#[test]
fn plain_manifests_are_files_directories_lists_and_json() {
    let Some(mut kube) = Kube::new() else { return };
    kube.start();
    let map = |name| config_map(name, json!({"setting": name}));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [map("c"), map("d")]});
    kube.git.write("common/e.yaml", manifests([map("e")]));
    let shop = app(&kube, "shop", json!({"manifests": ["k8s/", "../common/e.yaml"]}))
        .file("k8s/two.yml", &format!("# nothing\n{}---\n", manifests([map("a"), map("b")])))
        .file("k8s/deeper/list.json", &list.to_string())
        .file("k8s/README.md", "not a manifest")
        .file("unlisted.yaml", &manifests([map("unlisted")]));
    kube.deploy(&shop);
    for name in ["a", "b", "c", "d", "e"] {
        assert_eq!(setting(&kube, name), name);
    }
    assert_eq!(kube.find("configmaps", "unlisted"), None);
}

#[test]
fn a_bad_manifest_is_named_and_no_secret_is_shown() {
    let Some(mut kube) = Kube::new() else { return };
    kube.start();
    let with_file = |name, content: &str| app(&kube, name, json!({})).file("db.yaml", content);
    let listing = |name, path| app(&kube, name, json!({"manifests": [path]}));
    let secret =
        |rest: &str| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\n{rest}\n");
    let twice = [1, 2].map(|n| config_map("a", json!({"n": n.to_string()})));
    assert_refused(
        &kube,
        &[
            (with_file("syntax", &secret(&format!("data: \"{SECRET}"))), "db.yaml:4"),
            (
                with_file("encoding", &secret(&format!("data: {{key: {SECRET}}}"))),
                "invalid Secret db in db.yaml: data.key is not base64",
            ),
            (
                with_file("shape", &secret(&format!("stringData: {SECRET}"))),
                "stringData must be a mapping",
            ),
            (with_file("space", &secret(&format!("stringData: {{key:{SECRET}}}"))), "db.yaml"),
            (
                with_file("nameless", "\n{apiVersion: v1, kind: Service}"),
                "invalid Service in db.yaml, line 2",
            ),
            (with_file("twice", &manifests(twice)), "is defined twice, in db.yaml and in db.yaml"),
            (listing("missing", "absent.yaml"), "cannot read absent.yaml"),
            (listing("climbs", "../../piped.yaml"), "leads out of the repository"),
            (
                listing("absolute", kube.path("piped.yaml").to_str().unwrap()),
                "leads out of the repository",
            ),
        ],
    );
}

#[test]
fn kustomize_runs_only_when_something_that_it_reads_has_changed() {
    let Some(mut kube) = Kube::new() else { return };
    let Some(()) = start_with_only(&mut kube, &["kustomize"]) else { return };
    let base = |image| {
        kube.git.write("bases/web/kustomization.yaml", "resources: [../shared]");
        kube.git.write("bases/real/kustomization.yaml", "resources: [web.yaml]");
        kube.git.write("bases/real/web.yaml", manifests([deployment("web", image)]));
    };
    base("web:1");
    symlink("real", kube.git.path().join("bases/shared")).unwrap();
    let shop = app(&kube, "shop", json!({"kustomizeDir": "live", "kustomizeVersion": "1.2.3"}))
        .spec(json!({"trigger": {"onCommit": {"paths": ["bases/**"]}}}))
        .file("live/kustomization.yaml", "{resources: [../../bases/web], namePrefix: live-}");
    let first = kube.deploy(&shop);
    assert_eq!(kube.image("live-web"), "web:1");
    assert_contains(
        &kube.stage_log(&first),
        "input.kustomizeVersion asks for 1.2.3, but kustomize 5.",
    );

    kube.deploy(&shop.clone().file("README.md", "It reads nothing here."));
    kube.until_sync_status("shop", "SYNCED");
    kube.edit("deployments", "live-web", json!({"spec": {"replicas": 1}}));
    kube.until_sync_status("shop", "OUT_OF_SYNC");
    assert_eq!(runs(&kube, "kustomize build"), 1);

    base("web:2");
    kube.deploy(&shop);
    assert_eq!(kube.image("live-web"), "web:2");
    assert_eq!(runs(&kube, "kustomize build"), 2);
}

#[test]
fn a_bad_kustomization_is_named_and_no_secret_is_shown() {
    let Some(mut kube) = Kube::new() else { return };
    let Some(()) = start_with_only(&mut kube, &["kustomize"]) else { return };
    let built =
        |name, content: &str| app(&kube, name, json!({})).file("kustomization.yaml", content);
    let reading =
        |name, content: String| built(name, "resources: [db.yaml]").file("db.yaml", &content);
    let nameless = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": SECRET}});
    let literals = format!("secretGenerator: [{{name: db, literals: [key={SECRET}, broken]}}]");
    let options = json!({"input": {"kustomizeOptions": {"output": "out.yaml"}}});
    assert_refused(
        &kube,
        &[
            (built("missing", "resources: [absent.yaml]"), "absent.yaml"),
            (built("climbs", "resources: [../../elsewhere]"), "leads out of the repository"),
            (built("literals", &literals), "kustomize build failed"),
            (reading("nameless", manifests([nameless])), "db.yaml"),
            (
                reading("kindless", format!("metadata: {{name: a}}\ndata: {{key: {SECRET}}}")),
                "db.yaml",
            ),
            (
                reading(
                    "tagged",
                    format!("kind: Secret\nmetadata: {{name: a}}\ndata: {{key: !!int {SECRET}}}"),
                ),
                "kustomize build failed",
            ),
            (reading("alias", format!("kind: Secret\ndata: {{key: *{SECRET}}}")), "db.yaml"),
            (
                built("diverted", "resources: []").plugin("kubernetes", options),
                "cannot have `output`",
            ),
        ],
    );
}

#[test]
fn a_change_to_string_data_restarts_the_pods_that_read_it() {
    let Some(mut kube) = Kube::new() else { return };
    kube.start();
    let mut web = deployment("web", "web:1");
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "db"}}]);
    for (value, replica_sets) in [("one", 1), ("two", 2)] {
        let secret = manifest("v1", "Secret", "db", json!({"stringData": {"key": value}}));
        kube.deploy(&kube.app("shop", [web.clone(), secret]));
        assert_eq!(kube.objects("replicasets").len(), replica_sets);
    }
}
