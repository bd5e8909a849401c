//! What deploying a commit would change.

use penstock_protocol::planpreview::PlanPreviewResult;

/// What would change on one deploy target.
#[derive(Debug, Clone)]
#[must_use]
pub struct TargetPreview(pub(crate) PlanPreviewResult);

impl TargetPreview {
    /// Nothing would.
    pub fn unchanged(target: impl Into<String>) -> Self {
        let Self(result) = Self::changed(target, "no changes", "");
        Self(PlanPreviewResult { no_change: true, ..result })
    }

    /// `summary` is one line, and `diff` is shown as a unified diff. Neither may hold a secret:
    /// previews are posted on pull requests.
    pub fn changed(
        target: impl Into<String>,
        summary: impl Into<String>,
        diff: impl Into<String>,
    ) -> Self {
        Self(PlanPreviewResult {
            deploy_target: target.into(),
            summary: summary.into(),
            details: diff.into().into_bytes(),
            ..PlanPreviewResult::default()
        })
    }
}
