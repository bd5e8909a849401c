//! How a deployment joins its application's queue.

use super::Draft;
use crate::{
    Application, ApplicationId, Cause, DeploymentId, Ending, Event, Refusal, Revision, Rollback,
    Strategy, Trigger,
};

/// Only people's requests pile up, since commits collapse. More than this is a runaway script.
const QUEUED_MAX: usize = 16;

impl Draft {
    pub(super) fn sync(
        &mut self,
        id: ApplicationId,
        strategy: Option<Strategy>,
        by: String,
    ) -> Result<(), Refusal> {
        let application = self.application(id)?;
        accepts_commands(&application)?;
        self.cause = Cause::Person(by.clone());
        self.trigger_head(id, Trigger::Command { by, strategy });
        Ok(())
    }

    pub(super) fn trigger_head(&mut self, id: ApplicationId, trigger: Trigger) {
        let Ok(application) = self.application(id) else { return };
        let location = application.location.clone();
        let Some(repository) = self.state.repositories.get(&location.repository) else { return };
        let commit = repository.head.clone();
        let revision = Revision { location, commit, change: application.changes };
        self.trigger(&application, revision, trigger);
    }

    /// Whatever was queued without a person asking for it gives way to the newcomer.
    pub(super) fn trigger(
        &mut self,
        application: &Application,
        revision: Revision,
        trigger: Trigger,
    ) {
        let deployment = DeploymentId::derive(application.id, self.state.seq + 1, self.now);
        let name = application.name.clone();
        let labels = application.policy().map(|policy| policy.labels.clone()).unwrap_or_default();
        let event = Event::DeploymentTriggered { deployment, name, labels, revision, trigger };
        self.emit(application.id, event);
        for queued in application.queue.iter().skip(1) {
            if queued.trigger.commander().is_none() {
                self.end(queued, Ending::Superseded { by: deployment }, Rollback::NotNeeded);
            }
        }
    }
}

pub(super) fn accepts_commands(application: &Application) -> Result<(), Refusal> {
    let name = application.name.clone();
    match application.policy() {
        None => {
            let problem = application.problem().unwrap_or_default().to_owned();
            Err(Refusal::InvalidApplication { name, problem })
        }
        Some(policy) if !policy.on_command => Err(Refusal::CommandsDisabled(name)),
        Some(_) if application.queue.len() > QUEUED_MAX => {
            Err(Refusal::QueueFull { name, queued: application.queue.len() - 1 })
        }
        Some(_) => Ok(()),
    }
}
