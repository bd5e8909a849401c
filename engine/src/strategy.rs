//! Whether a deployment runs its pipeline or a quick sync.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Deployment, DeploymentId, Role, State, Token, Trigger};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Strategy {
    QuickSync,
    Pipeline,
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::QuickSync => "quick sync",
            Self::Pipeline => "pipeline",
        })
    }
}

/// A strategy and the reason for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub strategy: Strategy,
    pub summary: String,
}

/// A plugin's answer to which strategy the change calls for.
#[derive(Clone, Debug)]
pub struct Opinion {
    pub plugin: String,
    pub strategy: Strategy,
    pub summary: String,
}

/// What is known before any plugin is asked for its opinion.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    pub has_pipeline: bool,
    pub pipeline_has_approval: bool,
    pub quick_sync_offered: bool,
    pub always_use_pipeline: bool,
    pub subject_wants_pipeline: bool,
    pub subject_wants_quick_sync: bool,
    pub first_deployment: bool,
    /// As [`Deployment::may_pass_approval`] says.
    pub may_pass_approval: bool,
}

impl Choice {
    /// The first rule that applies, or `None` if it is for the plugins to say.
    pub fn by_rule(trigger: &Trigger, facts: Circumstances) -> Option<Self> {
        use Strategy::{Pipeline, QuickSync};

        if let (Some(by), Some(strategy)) = (trigger.commander(), trigger.strategy()) {
            if strategy == QuickSync && facts.pipeline_has_approval && !facts.may_pass_approval {
                let reason = format!(
                    "it has an approval, which only an admin's quick sync may pass, and {by} is not one"
                );
                return Some(Self::because(Pipeline, reason));
            }
            return Some(match trigger {
                Trigger::Retry { .. } => {
                    Self::because(strategy, format_args!("{by} retried such a deployment"))
                }
                _ => Self::because(strategy, format_args!("{by} asked for it")),
            });
        }
        let repair = matches!(trigger, Trigger::Repair { .. });
        let rollback = matches!(trigger, Trigger::Rollback { .. });
        let by_commit = *trigger == Trigger::Commit;
        let first = facts.first_deployment;
        let rules = [
            (!facts.has_pipeline, QuickSync, "the application has no pipeline"),
            (!facts.quick_sync_offered, Pipeline, "no plugin offers a quick sync"),
            (repair, QuickSync, "it repairs drift from a commit that is already deployed"),
            (rollback, QuickSync, "it returns to a commit that was deployed before"),
            (facts.always_use_pipeline, Pipeline, "planner.alwaysUsePipeline is set"),
            (by_commit && facts.subject_wants_pipeline, Pipeline, "of commitMatcher.pipeline"),
            (by_commit && facts.subject_wants_quick_sync, QuickSync, "of commitMatcher.quickSync"),
            (first && facts.pipeline_has_approval, Pipeline, "it has an approval"),
            (first, QuickSync, "this is the first deployment"),
        ];
        let (_, strategy, reason) = rules.into_iter().find(|(applies, ..)| *applies)?;
        Some(Self::because(strategy, reason))
    }

    /// Any plugin that wants the pipeline gets it, and so does silence: it is the careful way.
    pub fn by_opinion(opinions: &[Opinion]) -> Self {
        let careful = opinions.iter().find(|opinion| opinion.strategy == Strategy::Pipeline);
        match careful.or(opinions.last()) {
            None => Self::because(Strategy::Pipeline, "no plugin asked for a quick sync"),
            Some(Opinion { plugin, strategy, summary }) if summary.is_empty() => {
                Self::because(*strategy, format_args!("plugin {plugin} chose it"))
            }
            Some(Opinion { plugin, strategy, summary }) => {
                Self::because(*strategy, format_args!("plugin {plugin} said: {summary}"))
            }
        }
    }

    fn because(strategy: Strategy, reason: impl fmt::Display) -> Self {
        Self { strategy, summary: format!("{strategy}, because {reason}") }
    }
}

impl Deployment {
    /// Whether the quick sync that its trigger names may stand in for a pipeline with an approval:
    /// an admin asked, or it repeats one that nobody asked for. `trigger_of` looks in the history.
    pub fn may_pass_approval(
        &self,
        state: &State,
        trigger_of: impl Fn(DeploymentId) -> Option<Trigger>,
    ) -> bool {
        let Some(by) = self.trigger.commander() else { return true };
        // A later token of the same name is somebody else.
        let issued = state.tokens.get(by).filter(|issued| issued.at <= self.created_at);
        if by == Token::ADMIN || issued.is_some_and(|it| it.token.role == Role::Admin) {
            return true;
        }
        let mut repeated = std::iter::successors(Some(self.trigger.clone()), |it| match it {
            Trigger::Retry { of, .. } => trigger_of(*of),
            _ => None,
        });
        repeated.any(|it| it.strategy() != Some(Strategy::QuickSync))
    }
}
