//! The plugin's entry in an application file.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::SyncOptions;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ApplicationConfig {
    pub(crate) input: Input,
    pub(crate) quick_sync: SyncOptions,
    pub(crate) service: Reference,
    pub(crate) workloads: Vec<Reference>,
    pub(crate) variant_label: VariantLabel,
    pub(crate) traffic_routing: TrafficRouting,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Input {
    /// Accepted, and without effect: no kubectl is run.
    #[serde(rename = "kubectlVersion")]
    _kubectl_version: String,
    pub(crate) manifests: Vec<String>,
    pub(crate) namespace: String,
    pub(crate) auto_create_namespace: bool,
    pub(crate) kustomize_version: String,
    pub(crate) kustomize_dir: String,
    pub(crate) kustomize_options: BTreeMap<String, String>,
    pub(crate) helm_version: String,
    pub(crate) helm_chart: Option<HelmChart>,
    pub(crate) helm_options: HelmOptions,
    /// If there are any, the application goes to these targets alone.
    pub(crate) multi_targets: Vec<MultiTarget>,
}

impl Input {
    /// What applies to one target. Its overrides replace; they do not merge.
    pub(crate) fn for_target(&self, target: &str) -> Self {
        fn replace<T: Clone + Default + PartialEq>(common: &mut T, own: &T) {
            if *own != T::default() {
                common.clone_from(own);
            }
        }
        let mut input = Self { multi_targets: Vec::new(), ..self.clone() };
        if let Some(own) = self.multi_targets.iter().find(|own| own.target.name == target) {
            replace(&mut input.manifests, &own.manifests);
            replace(&mut input.kustomize_dir, &own.kustomize_dir);
            replace(&mut input.kustomize_version, &own.kustomize_version);
            replace(&mut input.kustomize_options, &own.kustomize_options);
        }
        input
    }

    /// Whether `multiTargets` lets the application go to this target.
    pub(crate) fn includes(&self, target: &str) -> bool {
        let own = &self.multi_targets;
        own.is_empty() || own.iter().any(|own| own.target.name == target)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MultiTarget {
    /// Accepted, and without effect: no kubectl is run.
    #[serde(rename = "kubectlVersion")]
    _kubectl_version: String,
    pub(crate) target: TargetName,
    manifests: Vec<String>,
    kustomize_dir: String,
    kustomize_version: String,
    kustomize_options: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct TargetName {
    /// Has no effect.
    #[serde(default, rename = "labels")]
    _labels: BTreeMap<String, String>,
    pub(crate) name: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HelmChart {
    pub(crate) path: String,
    /// The name of one of the plugin's `chartRepositories`, or an `https://` or `oci://` address.
    pub(crate) repository: String,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) git_remote: String,
    pub(crate) r#ref: String,
}

pub(crate) enum ChartSource {
    Local,
    /// A chart repository or an OCI registry.
    Repository,
    Git,
}

impl HelmChart {
    pub(crate) fn source(&self) -> Result<ChartSource> {
        if !self.git_remote.is_empty() {
            return Ok(ChartSource::Git);
        }
        if self.repository.is_empty() {
            ensure!(!self.path.is_empty(), "helmChart needs a path, a repository or a gitRemote");
            return Ok(ChartSource::Local);
        }
        ensure!(!self.name.is_empty(), "helmChart needs the name of a chart in its repository");
        let authority = self.repository.split('/').nth(2).unwrap_or_default();
        ensure!(
            !authority.contains('@'),
            "helmChart.repository cannot hold a login; put that in the plugin's chartRepositories \
             or chartRegistries"
        );
        Ok(ChartSource::Repository)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HelmOptions {
    pub(crate) release_name: String,
    pub(crate) set_values: BTreeMap<String, String>,
    pub(crate) value_files: Vec<String>,
    pub(crate) set_files: BTreeMap<String, String>,
    pub(crate) api_versions: Vec<String>,
    pub(crate) kube_version: String,
}

/// Picks among the application's manifests. With no name, it picks all of the kind.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Reference {
    pub(crate) kind: String,
    pub(crate) name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Variant {
    Primary,
    Canary,
    Baseline,
}

impl Variant {
    pub(crate) const ALL: [Self; 3] = [Self::Primary, Self::Canary, Self::Baseline];

    /// What people call it, and the suffix of its copies unless a stage gives another.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Canary => "canary",
            Self::Baseline => "baseline",
        }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VariantLabel {
    key: String,
    primary_value: String,
    canary_value: String,
    baseline_value: String,
}

impl VariantLabel {
    pub(crate) fn key(&self) -> &str {
        if self.key.is_empty() { "pipecd.dev/variant" } else { &self.key }
    }

    pub(crate) fn value(&self, variant: Variant) -> &str {
        let value = match variant {
            Variant::Primary => &self.primary_value,
            Variant::Canary => &self.canary_value,
            Variant::Baseline => &self.baseline_value,
        };
        if value.is_empty() { variant.name() } else { value }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TrafficRouting {
    pub(crate) method: RoutingMethod,
    pub(crate) istio: Istio,
    pub(crate) gateway: Gateway,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RoutingMethod {
    #[default]
    #[serde(alias = "")]
    PodSelector,
    Istio,
    Gateway,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Istio {
    pub(crate) editable_routes: Vec<String>,
    pub(crate) host: String,
    pub(crate) virtual_service: Reference,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Gateway {
    pub(crate) editable_routes: Vec<String>,
    pub(crate) http_route: Reference,
}
