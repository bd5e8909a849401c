use std::path::Path;

use penstock_config::{
    inspect_applications, is_only_migrated, migrate_applications, migrate_piped,
};
use serde_json::json;

use crate::{json_of, only};

const VERSION: &str = "apiVersion: pipecd.dev/v1beta1\n";

#[track_caller]
fn migrated(old: &str) -> String {
    let old = format!("{VERSION}{old}");
    let migrate = |bytes: &[u8]| match old.contains("kind: Piped") {
        true => migrate_piped(Path::new("piped.yaml"), bytes).unwrap(),
        false => migrate_applications("app.pipecd.yaml", bytes).unwrap(),
    };
    let new = migrate(old.as_bytes()).expect("it is v0").bytes;
    assert!(migrate(&new).is_none());
    String::from_utf8(new).unwrap().replacen(VERSION, "", 1)
}

pub(crate) const SHOP: &str = "\
kind: KubernetesApp # since 2021
spec:
  name: shop
  platformProvider: eu # the big one

  # What to deploy.
  input:
    namespace: shop
    autoRollback: no # by hand
    helmVersion: 3.10
  pipeline:
    stages:
    # First.
    - name: CUSTOM_SYNC
      with:
        timeout: 1h
        envs:
          A: 'b'
        run: |
          # Part of the script.
          make

    - {name: ANALYSIS, with: {skipOn: {paths: [docs]}}} # last
  service:
    name: web
# The end.
";

#[test]
fn comments_order_and_spellings_are_kept() {
    assert_eq!(
        migrated(SHOP),
        "\
kind: Application # since 2021
metadata:
  labels:
    kind: KUBERNETES
spec:
  name: shop
  deployTargets: [eu] # the big one
  planner:
    autoRollback: no # by hand

  # What to deploy.
  plugins:
    kubernetes:
      input:
        namespace: shop
        helmVersion: 3.10
      service:
        name: web
    analysis:
      appCustomArgs:
        k8sNamespace: shop
  pipeline:
    stages:
    # First.
    - name: SCRIPT_RUN
      timeout: 1h
      with:
        env:
          A: 'b'
        run: |
          # Part of the script.
          make
        rerunOnRollback: true

    - name: ANALYSIS # last
      skipOn:
        paths: [docs]
# The end.
"
    );
}

pub(crate) const PROVIDERS: &str = "\
kind: Piped
spec:
  # Where we deploy.
  platformProviders:
    # Europe.
    - name: eu
      type: KUBERNETES # 1.33
      config: {masterURL: '${URL}'}
    - type: ECS
      name: aws
  cloudProviders:
    - {name: us, type: KUBERNETES}
  # Ours.
  analysisProviders:
    - name: metrics
  syncInterval: ${EVERY}
";

#[test]
fn providers_become_the_targets_of_their_plugins() {
    assert_eq!(
        migrated(PROVIDERS),
        "\
kind: Piped
spec:
  # Where we deploy.
  plugins:
    # Europe.
    - name: kubernetes
      url: builtin://kubernetes
      deployTargets:
        - name: eu
          # 1.33
          config: {masterURL: '${URL}'}
        - name: us
    - name: ecs
      url: builtin://ecs
      deployTargets:
        - name: aws
    # Ours.
    - name: analysis
      url: builtin://analysis
      config:
        analysisProviders:
          - name: metrics
  syncInterval: ${EVERY}
"
    );
}

#[test]
fn what_v0_did_unasked_is_said_outright() {
    let spec = |kind: &str, rest: &str| {
        let file = format!("{VERSION}kind: {kind}\nspec: {{name: a, {rest}}}");
        json_of(&only(file).unwrap())["spec"].take()
    };
    let terraform =
        spec("TerraformApp", "input: {workspace: w}, pipeline: {stages: [{name: TERRAFORM_SYNC}]}");
    assert_eq!(terraform["plugins"], json!({"terraform": {"workspace": "w"}}));
    assert_eq!(terraform["planner"]["autoRollback"], false);
    assert_eq!(terraform["pipeline"]["stages"][0]["name"], "TERRAFORM_APPLY");

    let ecs = spec(
        "Application",
        "kind: ECS, pipeline: {stages: [{name: ECS_CANARY_ROLLOUT, with: {scale: 30%}}]}",
    );
    assert_eq!(ecs["plugins"], json!({"ecs": {"input": {"runStandaloneTask": true}}}));
    assert_eq!(ecs["pipeline"]["stages"][0]["with"], json!({"scale": 30}));
    assert_eq!(ecs["labels"], json!({"kind": "ECS"}));
}

#[test]
fn a_contradiction_is_refused_at_its_line_in_the_old_file() {
    for (spec, cause) in [
        ("kind: ECS", "contradicts"),
        ("kind: KUBERNETS", "did you mean `KUBERNETES`?"),
        ("platformProvider: a\n  deployTargets: [b]", "keep one"),
        ("input: {a: 1}\n  plugins: {kubernetes: {input: {a: 2}}}", "keep one"),
        ("input: {autoRollback: maybe}", "true or false"),
    ] {
        let file = format!("{VERSION}kind: KubernetesApp\nspec:\n  name: a\n  {spec}\n");
        let problem = only(&file).unwrap_err().problem;
        assert!(problem.line == Some(5) && problem.message.contains(cause), "{problem}");
        assert!(migrate_applications("", file.as_bytes()).is_err());
    }
}

#[test]
fn a_file_keeps_its_encoding_its_other_documents_and_being_json() {
    let other = "---\n# Not ours.\nkind:   EventWatcher\n";
    let [old, new] = [SHOP.to_owned(), migrated(SHOP)].map(|text| {
        let text = format!("\u{FEFF}{VERSION}{text}{other}").replace('\n', "\r\n");
        text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()
    });
    assert_eq!(migrate_applications("", &old).unwrap().unwrap().bytes, new);
    assert!(is_only_migrated(&old, &new) && !is_only_migrated(&new, &new));

    let old =
        json!({"apiVersion": "pipecd.dev/v1beta1", "kind": "LambdaApp", "spec": {"name": "a"}});
    let new = migrate_applications("", old.to_string().as_bytes()).unwrap().unwrap().bytes;
    let new: serde_json::Value = serde_json::from_slice(&new).unwrap();
    assert_eq!(new["spec"], json!({"name": "a", "plugins": {"lambda": {}}}));
}

#[test]
fn an_alias_is_kept_if_it_can_be_and_otherwise_written_out() {
    let kept =
        migrated("kind: LambdaApp\nspec:\n  name: &n a\n  input:\n    functionManifestFile: *n\n");
    assert!(kept.contains("functionManifestFile: *n"), "{kept}");

    let old = format!(
        "{VERSION}kind: KubernetesApp\nspec:\n  input: {{}}\n  name: &n a\n  service:\n    name: *n # mine\n"
    );
    let migration = migrate_applications("", old.as_bytes()).unwrap().unwrap();
    assert!(migration.losses[0].message.contains("aliases"));
    assert!(String::from_utf8_lossy(&migration.bytes).contains("name: a # mine"));
    assert!(!inspect_applications("", &migration.bytes)[0].is_v0);
}
