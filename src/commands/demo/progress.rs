//! One deployment, told stage by stage as it goes.

use anyhow::Result;
use penstock_engine::{StageId, StageStatus};
use penstock_server::views::{Deployment, Stage};

use super::narrator::{Ink, Narrator};

#[derive(Default)]
pub(super) struct Progress {
    told: Vec<StageId>,
}

impl Progress {
    /// Tells of the stages that have ended since the last call, and shows the one that is running.
    pub(super) fn tell(&mut self, narrator: &Narrator, deployment: &Deployment) -> Result<()> {
        for stage in &deployment.stages {
            let (mark, ink) = match stage.status {
                _ if self.told.contains(&stage.id) => continue,
                StageStatus::NotStartedYet => continue,
                StageStatus::Running => return narrator.busy(label(stage)),
                StageStatus::Success | StageStatus::Exited if stage.rollback => ('↩', Ink::Yellow),
                StageStatus::Success | StageStatus::Exited => ('✓', Ink::Green),
                StageStatus::Failure => ('✗', Ink::Red),
                StageStatus::Cancelled | StageStatus::Skipped => ('-', Ink::Yellow),
            };
            self.told.push(stage.id);
            let (mark, label) = (narrator.paint(ink, mark), crate::output::plain(&label(stage)));
            let effort = narrator.paint(Ink::Faint, effort(stage));
            narrator.show(format_args!("  {mark} {label}  {effort}"))?;
            if stage.status == StageStatus::Failure {
                narrator.show(format_args!("    {}", narrator.paint(ink, &stage.reason)))?;
            }
        }
        if deployment.status.is_final() { Ok(()) } else { narrator.busy(&deployment.reason) }
    }
}

fn label(stage: &Stage) -> String {
    let unnamed_rollback = stage.rollback && stage.description.is_empty();
    let description = if unnamed_rollback { "roll back" } else { &stage.description };
    format!("{:<14} {description:<24}", stage.name)
}

fn effort(stage: &Stage) -> String {
    let time = stage.started_at.zip(stage.completed_at).map(|(start, end)| end.since(start));
    let time = time.map(|time| time.to_string()).unwrap_or_default();
    if stage.attempt > 1 { format!("{time}, on attempt {}", stage.attempt) } else { time }
}
