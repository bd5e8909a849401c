//! A stage while it runs.

use anyhow::Context;
use serde::de::DeserializeOwned;

use crate::host::Scope;
use crate::{
    Application, Cancellation, Change, Commands, DeploymentInfo, Host, Log, Metadata, Plugin,
    Result, Source, decode,
};

/// How a stage ended, when it did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It did its work.
    Succeeded,
    /// It left its work undone, and the pipeline goes on.
    Skipped,
    /// There is nothing to deploy, so the deployment succeeds without its remaining stages.
    Exited,
}

/// One attempt at a stage: its inputs, and its ways of reaching the host.
pub struct Stage<P: Plugin> {
    pub(crate) id: StageId,
    pub(crate) name: String,
    pub(crate) index: usize,
    pub(crate) rollback: bool,
    pub(crate) attempt: u32,
    pub(crate) options: Vec<u8>,
    pub(crate) change: Change<P>,
    pub(crate) log: Log,
    pub(crate) cancellation: Cancellation,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StageId {
    pub(crate) deployment: String,
    pub(crate) stage: String,
}

impl<P: Plugin> Stage<P> {
    /// One of the plugin's [`STAGES`](crate::Stages::STAGES).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The position in the pipeline of the stage that this one runs or undoes, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Whether it is part of a rollback.
    pub fn is_rollback(&self) -> bool {
        self.rollback
    }

    /// Counts from 1, and rises each time the stage is run again after an interruption. PipeCD's
    /// piped does not count, so there it is always 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The same for every attempt at this stage and for no other: an idempotency key.
    pub fn key(&self) -> String {
        format!("{}-{}", self.id.deployment, self.id.stage)
    }

    /// Decodes the stage's `with`. An error names the option.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        decode::json(&self.options).with_context(|| format!("bad options of {}", self.name))
    }

    /// Whether it has a `with`, if only an empty one. The stages of a quick sync have none.
    pub fn has_options(&self) -> bool {
        !self.options.is_empty()
    }

    /// The application at the commit being deployed, in a rollback too.
    pub fn application(&self) -> &Application<P> {
        self.change.application()
    }

    /// The deployment that the stage belongs to.
    pub fn deployment(&self) -> &DeploymentInfo {
        self.change.deployment()
    }

    /// The last commit that was deployed successfully, if any was: what a rollback restores.
    pub fn running_source(&self) -> Option<&Source<P>> {
        self.change.running_source()
    }

    /// The log that people read.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Says when the stage should stop.
    pub fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    /// The approvals and skips that people have sent to the stage, from the first.
    pub fn commands(&self) -> Commands<'_> {
        Commands::new(self.host(), &self.id)
    }

    /// Waits until a person approves what the question describes, and gives their name. A later
    /// attempt that asks the very same question has its answer at once. It fails if the stage is
    /// cancelled, and under PipeCD's piped, which cannot ask.
    pub async fn approval(&self, question: impl Into<String>) -> Result<String> {
        let question = question.into();
        self.log.info(format!("Waiting for approval: {question}")).await;
        let approver = self.cancellation.guard(self.host().approval(&self.id, question)).await??;
        self.log.info(format!("Approved by {approver}")).await;
        Ok(approver)
    }

    /// Values that last across this stage's attempts.
    pub fn metadata(&self) -> Metadata<'_> {
        Metadata::new(self.host(), &self.id, Scope::Stage)
    }

    /// Values common to this plugin's stages in the deployment, its rollback included.
    pub fn plugin_metadata(&self) -> Metadata<'_> {
        Metadata::new(self.host(), &self.id, Scope::Plugin)
    }

    /// Reads a value that the host shares with every plugin in the deployment.
    pub async fn shared_metadata(&self, key: &str) -> Result<Option<String>> {
        self.host().shared_metadata(&self.id, key).await
    }

    fn host(&self) -> &Host {
        self.application().host()
    }
}
