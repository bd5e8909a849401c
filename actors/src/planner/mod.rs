//! Turns each triggered deployment into stages. Whatever goes wrong ends that deployment with the
//! cause, so none stays pending.

mod cast;
mod draft;
pub(crate) mod placement;
pub(crate) mod preflight;
mod preview;
mod quorum;
pub(crate) mod rules;
mod stages;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use actix::prelude::*;
use futures_util::FutureExt;
use penstock_engine::StageId;
use penstock_engine::{
    Application, ApplicationId, Command, Deployment, DeploymentId, Plan, Work, due,
};
use penstock_store::Scope;
use tokio::sync::Semaphore;
use tracing::Instrument;

use self::draft::Purpose;
pub(crate) use self::draft::remind;
pub use self::preview::{ApplicationPreview, Preview, TargetChange};
use self::quorum::Quorums;
use self::stages::Metadata;
pub(crate) use self::stages::stage_configs;
use crate::life::{Life, Task, on_disk, panic_message};
use crate::plugins::CallError;
use crate::secrets::Secrecy;
use crate::{Services, now};

/// Planning changes nothing, so it starts again when a plugin is lost, up to this many times.
const TRIES_MAX: usize = 10;

/// Plans made at once in one lane. More would be no sooner done, and each holds memory here and in
/// its plugins.
const PLANS_MAX: usize = 32;

/// A plan that takes longer is waiting for something, and makes way for the next.
const TURN_TIME_MAX: Duration = Duration::from_millis(250);

/// A commit, and the plugins that its applications last used. A plugin may count on hearing of a
/// commit's applications with no long pause, whatever else is slow.
type Lane = (String, Vec<String>);

pub(crate) struct Planner {
    services: Arc<Services>,
    life: Life,
    lanes: HashMap<Lane, Weak<Semaphore>>,
    planning: HashMap<ApplicationId, (DeploymentId, Task)>,
}

impl Planner {
    pub(crate) fn new(services: Arc<Services>, life: Life) -> Self {
        Self { services, life, lanes: HashMap::new(), planning: HashMap::new() }
    }

    fn turns(&mut self, application: &Application, commit: &str) -> Arc<Semaphore> {
        let plugins = application.deployed.iter().flat_map(|it| it.plan.targets.keys().cloned());
        let lane = (commit.to_owned(), plugins.collect());
        self.lanes.get(&lane).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Arc::new(Semaphore::new(PLANS_MAX));
            self.lanes.retain(|_, turns| turns.strong_count() > 0);
            self.lanes.insert(lane, Arc::downgrade(&turns));
            turns
        })
    }

    fn begin(&mut self, application: &Application) -> Option<Task> {
        let running = application.deployed.as_ref().map(|deployed| deployed.revision.clone());
        let deployment = Deployment { running, ..application.active()?.clone() };
        let span =
            tracing::info_span!("deployment", id = %deployment.id, application = deployment.name);
        let turns = self.turns(application, &deployment.revision.commit.hash);
        let services = self.services.clone();
        let planning = async move {
            // A rebuilt Planner would only meet the same panic, and delay every other plan.
            let plan =
                AssertUnwindSafe(plan_in_turn(&services, &deployment, &turns)).catch_unwind().await;
            let plan = plan
                .unwrap_or_else(|panic| {
                    Err(format!("planning panicked: {}", panic_message(&*panic)))
                })
                .map_err(|cause| services.storable(&cause));
            let deployment = deployment.id;
            let report = match plan {
                Ok((plan, _)) if services.observing => Command::Observe { deployment, plan },
                Ok((plan, quorums)) => {
                    Command::FinishPlanning { deployment, plan: Ok(plan), quorums }
                }
                Err(cause) => {
                    Command::FinishPlanning { deployment, plan: Err(cause), quorums: Vec::new() }
                }
            };
            if !services.is_stopping() {
                services.journal.report(report).await;
            }
        };
        Some(self.life.spawn(planning.instrument(span)))
    }
}

impl Actor for Planner {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.add_stream(self.services.journal.follow().into_stream());
    }
}

impl StreamHandler<ApplicationId> for Planner {
    fn handle(&mut self, id: ApplicationId, _: &mut Context<Self>) {
        let application = self.services.journal.application(id);
        let work = application.as_ref().map(|application| due(application, now()).work);
        let (Some(application), Some(Work::Plan(deployment))) = (application, work) else {
            self.planning.remove(&id);
            return;
        };
        if self.planning.get(&id).is_none_or(|(planned, _)| *planned != deployment)
            && let Some(task) = self.begin(&application)
        {
            self.planning.insert(id, (deployment, task));
        }
    }
}

async fn plan_in_turn(
    services: &Arc<Services>,
    deployment: &Deployment,
    turns: &Semaphore,
) -> Result<(Plan, Quorums), String> {
    let waiting = services.board.waiting(deployment.id);
    waiting.on("its turn to be planned");
    let turn = turns.acquire().await;
    drop(waiting);
    let mut planning = Box::pin(plan(services, deployment));
    if let Ok(planned) = tokio::time::timeout(TURN_TIME_MAX, &mut planning).await {
        return planned;
    }
    drop(turn);
    planning.await
}

async fn plan(
    services: &Arc<Services>,
    deployment: &Deployment,
) -> Result<(Plan, Quorums), String> {
    for _ in 0..TRIES_MAX {
        match draft::plan(services, deployment, Purpose::Deploy).await {
            Err(CallError::Lost) => tracing::debug!("a plugin was lost; planning again"),
            Err(error) => return Err(error.to_string()),
            Ok((plan, metadata, quorums)) => {
                return store(services, deployment, metadata).await.map(|()| (plan, quorums));
            }
        }
    }
    Err(format!("a plugin's process was lost each of {TRIES_MAX} times; see the daemon's log"))
}

/// Beside the log and before the plan, since it may hold secrets and the first stage may need it.
async fn store(
    services: &Arc<Services>,
    deployment: &Deployment,
    stages: Vec<Metadata>,
) -> Result<(), String> {
    for (position, metadata) in stages.into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let (services, at) = (services.clone(), deployment.last_event);
        let scope = Scope::Stage(deployment.id, StageId(position));
        let entries = metadata.into_iter().map(|(key, value)| (key, value.into())).collect();
        on_disk(move || services.keep_plugin_data(&scope, entries, Secrecy::AsSeen, at)).await?;
    }
    Ok(())
}

impl From<String> for CallError {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}
