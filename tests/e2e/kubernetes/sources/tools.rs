//! Tools that are not on PATH, downloaded from a stand-in for their release pages.

use penstock_rigs::{HttpServer, require};

use super::{app, assert_refused, helm::write_chart, setting, start_with_only};
use crate::harness::*;
use crate::kubernetes::rig::Kube;

/// Lays out releases as their makers do, under `site/`. Each program hands over to the real one.
/// Helm 3.0.1 is changed after its checksum was published.
const PUBLISH: &str = r#"set -eu
os=$(uname -s | tr A-Z a-z) arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
mkdir -p site/kustomize/v5.0.0 $os-$arch
printf '#!/bin/sh\nexec "%s" "$@"\n' "$1" >$os-$arch/helm
printf '#!/bin/sh\nexec "%s" "$@"\n' "$2" >kustomize
tar -czf site/kustomize/v5.0.0/kustomize_v5.0.0_${os}_$arch.tar.gz kustomize
cd site
for version in 3.0.0 3.0.1 3.0.2 3.0.3; do
  archive=helm-v$version-$os-$arch.tar.gz
  tar -czf $archive -C .. $os-$arch
  sha256sum $archive >$archive.sha256sum
done
echo changed >>helm-v3.0.1-$os-$arch.tar.gz
(cd kustomize/v5.0.0; echo "0000  another.tar.gz" >checksums.txt; sha256sum *.gz >>checksums.txt)
cut -d' ' -f1 $archive.sha256sum
rm $archive.sha256sum
"#;

#[test]
fn a_tool_is_installed_by_version_if_its_checksum_matches() {
    let Some(mut kube) = Kube::new() else { return };
    let (Some(helm), Some(kustomize)) = (require("helm"), require("kustomize")) else { return };
    let pin =
        Ran::of(kube.program("sh").args(["-c", PUBLISH, "sh"]).args([helm, kustomize])).succeeds();
    let site = HttpServer::start_files(&kube.path("site"), None);
    let checksums = json!({"3.0.2": "0".repeat(64), "3.0.3": pin.trim()});
    let mirror = site.url("");
    let tools = json!({"helm": {"mirror": mirror, "checksums": checksums}, "kustomize": {"mirror": mirror}});
    kube.configure_plugin(json!({"name": "kubernetes", "config": {"tools": tools}}));
    let Some(()) = start_with_only(&mut kube, &["awk", "curl", "gzip", "mv", "sha256sum", "tar"])
    else {
        return;
    };

    write_chart(&kube.git, "web", "1.0.0", json!([]));
    let by_helm = |name, version| {
        app(&kube, name, json!({"helmChart": {"path": "../web"}, "helmVersion": version}))
    };
    for (name, version) in [("published", "v3.0.0"), ("pinned", "3.0.3")] {
        kube.deploy(&by_helm(name, version));
        assert_eq!(setting(&kube, &format!("{name}-web")), "web 1.0.0");
    }
    let generator = "configMapGenerator: [{name: built, literals: [setting=a], options: {disableNameSuffixHash: true}}]";
    kube.deploy(
        &app(&kube, "built", json!({"kustomizeVersion": "5.0.0"}))
            .file("kustomization.yaml", generator),
    );
    assert_eq!(setting(&kube, "built"), "a");

    assert_refused(
        &kube,
        &[
            (
                by_helm("any", ""),
                "helm is not on PATH. Install it (see https://helm.sh/docs/intro/install/)",
            ),
            (by_helm("changed", "3.0.1"), "the checksum of helm-v3.0.1"),
            (by_helm("mispinned", "3.0.2"), "and should be 0000"),
            (by_helm("unreleased", "3.9.9"), "cannot download helm 3.9.9"),
            (by_helm("garbled", "3 or so"), "input.helmVersion must be a version"),
        ],
    );
}
