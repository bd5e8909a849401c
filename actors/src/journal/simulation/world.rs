//! The plugins and their target. The world keeps its own account of what really ran, and holds
//! the log to it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use penstock_engine::*;

use super::scenario::{Behaviour, Scenario};
use super::{Bug, Checked};

#[derive(Default)]
pub(super) struct World {
    pub(super) running: Vec<Effect>,
    /// The commit on the target, by application.
    live: BTreeMap<ApplicationId, Option<String>>,
    /// Those edited by hand since.
    pub(super) edited: BTreeSet<ApplicationId>,
    begun: HashSet<Attempt>,
}

pub(super) struct Effect {
    pub(super) attempt: Attempt,
    application: ApplicationId,
    behaviour: Behaviour,
    /// The daemon that called it has died, so its answer reaches nobody.
    pub(super) orphaned: bool,
}

impl Effect {
    /// Stopping takes time, which is what makes waiting for it matter.
    pub(super) fn wind_down(&mut self, report: Report) {
        if self.behaviour.steps.is_none_or(|steps| steps > 0) && self.behaviour.report != report {
            self.behaviour = Behaviour { steps: Some(4), report };
        }
    }
}

impl World {
    /// `durable` is what replaying the disk gives at this moment.
    pub(super) fn begin(
        &mut self,
        attempt: Attempt,
        durable: &State,
        scenario: &Scenario,
        bug: Option<Bug>,
    ) -> Checked {
        let (deployment, plan) = (durable.unfinished(attempt.deployment))
            .and_then(|(_, deployment)| Some((deployment, deployment.stage(attempt.stage)?)))
            .filter(|(_, (_, stage))| stage.attempt == attempt.number)
            .filter(|(_, (_, stage))| stage.progress == Progress::Running)
            .map(|(deployment, (plan, _))| (deployment, plan))
            .ok_or_else(|| {
                format!("{attempt:?} ran before its start was durable, or after its end")
            })?;
        let application = deployment.application;
        if let Some(other) = self.running.iter().find(|effect| effect.application == application) {
            return Err(format!("{attempt:?} began, and {:?} is still at work", other.attempt));
        }
        if !self.begun.insert(attempt) {
            return Err(format!("{attempt:?} ran twice under one number"));
        }
        if plan.plugin == "host" {
            let back = plan.rollback && bug != Some(Bug::RollBackToWrongCommit);
            let revision =
                if back { deployment.running.as_ref() } else { Some(&deployment.revision) };
            self.live.insert(application, revision.map(|at| at.commit.hash.clone()));
            self.edited.remove(&application);
        }
        let behaviour = scenario.behaviour(deployment, attempt.stage, plan);
        self.running.push(Effect { attempt, application, behaviour, orphaned: false });
        Ok(())
    }

    /// Lets a moment pass, and gives the answers of the attempts that ended in it.
    pub(super) fn advance(&mut self, state: &State) -> Vec<(Attempt, Report)> {
        let ended = self.running.extract_if(.., |effect| {
            let stage = state.unfinished(effect.attempt.deployment);
            let stage = stage.and_then(|(_, deployment)| deployment.stage(effect.attempt.stage));
            match &mut effect.behaviour.steps {
                None => stage.is_some_and(|(_, stage)| !stage.signals.is_empty()),
                Some(0) => true,
                Some(steps) => {
                    *steps -= 1;
                    false
                }
            }
        });
        let heard = ended.filter(|effect| !effect.orphaned);
        heard.map(|effect| (effect.attempt, effect.behaviour.report)).collect()
    }

    /// Whether anything will happen here if the world is left alone.
    pub(super) fn is_busy(&self) -> bool {
        self.running.iter().any(|effect| effect.behaviour.steps.is_some())
    }

    /// Green means current: where the log says what is live, it is right.
    pub(super) fn agrees_with(&self, state: &State) -> Checked {
        for application in state
            .applications
            .values()
            .filter(|found| found.is_at_rest() && found.observed.is_none())
        {
            let claimed = application.deployed.as_ref().map(|at| &at.revision.commit.hash);
            let live = self.live.get(&application.id).and_then(Option::as_ref);
            if live != claimed {
                return Err(format!("{live:?} is live, but the log says {claimed:?}"));
            }
        }
        Ok(())
    }
}
