//! The `with` of each stage.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Percent, Replicas, Variant};

/// What every stage takes. The types below repeat these fields, only so that files are checked
/// against one type: serde's `flatten` would hide unknown keys.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CommonOptions {
    /// Narrows the stage to these targets, one after the other.
    pub(crate) multi_targets: Vec<String>,
    /// True when left out.
    pub(crate) wait_for_healthy: Option<bool>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SyncOptions {
    pub(crate) add_variant_label_to_selector: bool,
    pub(crate) prune: bool,
    /// True when left out.
    pub(crate) wait_for_healthy: Option<bool>,
    /// Narrows the stage to these targets, one after the other.
    #[serde(rename = "multiTargets")]
    pub(crate) _multi_targets: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PrimaryOptions {
    pub(crate) suffix: String,
    pub(crate) create_service: bool,
    pub(crate) add_variant_label_to_selector: bool,
    pub(crate) prune: bool,
    /// Narrows the stage to these targets, one after the other.
    #[serde(rename = "multiTargets")]
    pub(crate) _multi_targets: Vec<String>,
    /// True when left out.
    #[serde(rename = "waitForHealthy")]
    pub(crate) _wait_for_healthy: Option<bool>,
}

/// For the rollout of a canary or a baseline.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VariantOptions {
    pub(crate) replicas: Replicas,
    pub(crate) suffix: String,
    pub(crate) create_service: bool,
    pub(crate) patches: Vec<Patch>,
    /// Narrows the stage to these targets, one after the other.
    #[serde(rename = "multiTargets")]
    pub(crate) _multi_targets: Vec<String>,
    /// True when left out.
    #[serde(rename = "waitForHealthy")]
    pub(crate) _wait_for_healthy: Option<bool>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Patch {
    pub(crate) target: PatchTarget,
    #[serde(default)]
    pub(crate) ops: Vec<PatchOperation>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PatchTarget {
    pub(crate) kind: String,
    pub(crate) name: String,
    /// The path of a string that is patched as a document of its own.
    #[serde(default)]
    pub(crate) document_root: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct PatchOperation {
    #[serde(default)]
    pub(crate) op: PatchKind,
    pub(crate) path: String,
    pub(crate) value: String,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PatchKind {
    #[default]
    YamlReplace,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct TrafficOptions {
    all: Option<Variant>,
    primary: Option<Percent>,
    canary: Option<Percent>,
    baseline: Option<Percent>,
    /// Narrows the stage to these targets, one after the other.
    #[serde(rename = "multiTargets")]
    pub(crate) _multi_targets: Vec<String>,
    /// True when left out.
    #[serde(rename = "waitForHealthy")]
    pub(crate) _wait_for_healthy: Option<bool>,
}

impl TrafficOptions {
    /// The primary gets what the others leave.
    pub(crate) fn split(&self) -> Result<Split> {
        if let Some(all) = self.all {
            let share = |variant| if variant == all { 100 } else { 0 };
            let [primary, canary, baseline] = Variant::ALL.map(share);
            return Ok(Split { primary, canary, baseline });
        }
        let given = [self.primary, self.canary, self.baseline];
        ensure!(given.iter().any(Option::is_some), "give all, primary, canary or baseline");
        let [primary, canary, baseline] = given.map(|share| share.map_or(0, |share| share.0));
        let sum = primary + canary + baseline;
        ensure!(
            sum == 100 || (sum < 100 && self.primary.is_none()),
            "primary, canary and baseline add up to {sum}%, not 100%"
        );
        Ok(Split { primary: 100 - canary - baseline, canary, baseline })
    }
}

/// Percentages of the traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Split {
    pub(crate) primary: u32,
    pub(crate) canary: u32,
    pub(crate) baseline: u32,
}

impl Split {
    pub(crate) fn of(self, variant: Variant) -> u32 {
        match variant {
            Variant::Primary => self.primary,
            Variant::Canary => self.canary,
            Variant::Baseline => self.baseline,
        }
    }
}

impl std::fmt::Display for Split {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { primary, canary, baseline } = self;
        write!(f, "primary {primary}%, canary {canary}%, baseline {baseline}%")
    }
}
