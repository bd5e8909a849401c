//! One deployment's events, as the calls that PipeCD's own agent would have made. Each may be
//! repeated, as the last one is after a crash.

use std::sync::Arc;

use penstock_control_plane::{Call, api};
use penstock_engine::{
    Application, Assignment, Deployment, Event, Progress, Record, StageId, Status, Trigger,
};
use penstock_protocol::model::deployment_metadata::KeyValues;
use penstock_protocol::model::{self, DeploymentStatus, ManualOperation};
use penstock_store::{Error, Scope};
use tonic::Code;

use super::calling::Caller;
use super::chain::Chain;
use super::commands::FROM_AFAR;
use super::output::Output;
use super::providers;
use crate::life::blocking;
use crate::planner::placement::Placement;
use crate::plugins::wire;
use crate::{SOURCE_TRAILER, now};

/// PipeCD's console shows the stage metadata under this key on the stage.
const DISPLAY_KEY: &str = "pipecd/stage-display-metadata";

pub(super) struct Journey {
    caller: Caller,
    assignment: Arc<Assignment>,
    about: String,
    output: Output,
    /// The control plane refused to create it, so it would refuse all the rest.
    is_unwanted: bool,
}

impl Journey {
    pub(super) fn new(caller: Caller, assignment: Arc<Assignment>, of: &Deployment) -> Self {
        let about = format!("deployment {} of {}", of.id, of.name);
        Self { caller, assignment, about, output: Output::default(), is_unwanted: false }
    }

    /// `deployment` and `application` are as the record left them. Says whether it was news.
    pub(super) async fn report(
        &mut self,
        deployment: &Deployment,
        application: Option<&Application>,
        record: &Record,
    ) -> Result<bool, Error> {
        match &record.event {
            _ if self.is_unwanted => return Ok(false),
            Event::DeploymentTriggered { .. } => {
                self.is_unwanted = !self.create(deployment, application).await;
                if !self.is_unwanted {
                    self.most_recent(deployment, DeploymentStatus::DeploymentPending).await;
                }
            }
            Event::DeploymentPlanned { .. } => {
                self.deploying(true).await;
                self.planned(deployment, record).await;
            }
            // The console offers an approval only on a stage that was planned with one.
            Event::ApprovalAsked { .. } | Event::ApprovalGiven { .. } => {
                self.planned(deployment, record).await;
                self.output.forget_stage_metadata();
                self.caller.link.ledger.lock().asked_at.insert(deployment.id, now());
            }
            Event::RollbackStarted { .. } => self.status(deployment).await,
            Event::StageStarted { stage, .. } => self.stage(deployment, *stage).await,
            Event::StageFinished { stage, .. } | Event::StageHeld { stage, .. } => {
                self.output.send(&self.caller, &self.about, deployment, *stage).await?;
                self.stage(deployment, *stage).await;
            }
            Event::DeploymentEnded { .. } => {
                self.caller.link.ledger.lock().asked_at.remove(&deployment.id);
                // The running commit comes first, so that whoever sees the success sees that too.
                if deployment.status() == Status::Success {
                    self.most_recent(deployment, DeploymentStatus::DeploymentSuccess).await;
                }
                self.send(completed(deployment)).await;
                if deployment.plan.is_some() {
                    self.deploying(false).await;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The console shows no stage's reason, so the deployment's says when one is on hold.
    pub(super) async fn report_hold(&self, deployment: &Deployment) {
        if !self.is_unwanted && !deployment.status().is_final() {
            self.status(deployment).await;
        }
    }

    /// What the running stage has printed and stored since the last time.
    pub(super) async fn report_progress(&mut self, deployment: &Deployment) -> Result<(), Error> {
        match deployment.current().filter(|(.., run)| run.progress == Progress::Running) {
            Some((stage, ..)) if !self.is_unwanted => {
                self.output.send(&self.caller, &self.about, deployment, stage).await
            }
            _ => Ok(()),
        }
    }

    async fn send(&self, report: impl Call) {
        self.caller.deliver(&self.about, report).await;
    }

    fn message(&self, deployment: &Deployment) -> model::Deployment {
        let Assignment { id, targets, .. } = &*self.assignment;
        let mut targets = Placement::new(targets.clone()).chosen;
        if targets.is_empty() {
            let (own, listed) =
                (self.caller.services.deploy_targets(), self.caller.link.listed.lock());
            targets.extend(listed.get(id).into_iter().flat_map(|it| providers::presumed(it, &own)));
        }
        let mut message = wire::deployment(&self.caller.services, deployment, &targets);
        message.application_id = id.clone();
        if let Some(trigger) = &mut message.trigger {
            let (services, revision) = (&self.caller.services, &deployment.revision);
            let repository = services.repositories.get(&revision.location.repository).ok();
            let page = repository.and_then(|it| it.git.web_page(&revision.commit.hash));
            trigger.commit.get_or_insert_default().url =
                services.storable(&page.unwrap_or_default());
            trigger.commander = trigger.commander.trim_end_matches(FROM_AFAR).to_owned();
        }
        if let Some(listed) = self.caller.link.listed.lock().get(id) {
            message.application_name = listed.name.clone();
            message.kind = listed.kind;
            message.platform_provider = providers::provider(listed).to_owned();
            let link = listed.git_path.as_ref().map(|it| it.url.clone()).unwrap_or_default();
            message.git_path.get_or_insert_default().url = link;
        }
        message
    }

    async fn create(&self, deployment: &Deployment, application: Option<&Application>) -> bool {
        let (caller, mut message) = (&self.caller, self.message(deployment));
        let shared = Some(KeyValues::default());
        message.metadata_v2 = Some(model::DeploymentMetadata { shared, plugins: [].into() });
        // No call changes the reason of a pending one, and what holds it is recorded just after it.
        let present = caller.services.journal.application(deployment.application);
        let held = present.as_ref().and_then(|it| it.held()).filter(|it| it.id == deployment.id);
        message.status_reason = held.unwrap_or(deployment).reason();
        message.deployment_trace_commit_hash = self.source_commit(deployment).await;
        if let Trigger::Member { chain, block } = &deployment.trigger {
            (message.deployment_chain_id, message.deployment_chain_block_index) =
                (chain.clone(), *block);
        }
        let chain = Chain { caller, about: &self.about, leader: deployment };
        if chain.create(&message, application).await {
            return true;
        }
        let create = || async {
            match caller.call(api::CreateDeployment { deployment: Some(message.clone()) }).await {
                Err(failure) if failure.is(Code::AlreadyExists) => Ok(()),
                created => created,
            }
        };
        caller.persist(api::CreateDeployment::METHOD, &self.about, create).await.is_some()
    }

    /// The commit whose build had this one made, under which the console lists it among its traces.
    async fn source_commit(&self, deployment: &Deployment) -> String {
        let (services, revision) = (&self.caller.services, &deployment.revision);
        let Ok(repository) = services.repositories.get(&revision.location.repository) else {
            return String::new();
        };
        let commit = revision.commit.hash.clone();
        let found = repository.call(move |it| it.git.trailer(&commit, SOURCE_TRAILER)).await;
        services.storable(&found.unwrap_or_default())
    }

    async fn planned(&self, deployment: &Deployment, record: &Record) {
        let (services, own, seq) = (self.caller.services.clone(), deployment.clone(), record.seq);
        let stages = blocking(move || {
            let each = (0..own.stages.len()).map(StageId).filter_map(|id| {
                let (plan, run) = own.stage(id)?;
                let mut stage = model::PipelineStage {
                    requires: requires(&own, id),
                    visible: !plan.rollback || run.attempt > 0,
                    metadata: services.metadata_before(&Scope::Stage(own.id, id), seq),
                    // All its attempts have one log.
                    retried_count: 0,
                    ..wire::stage(&own, id, plan, run)
                };
                if let Some(question) = run.open_question() {
                    stage.set_available_operation(ManualOperation::Approve);
                    stage.metadata.insert(DISPLAY_KEY.to_owned(), question.to_owned());
                }
                Some(stage)
            });
            each.collect()
        });
        let message = self.message(deployment);
        self.send(api::ReportDeploymentPlanned {
            deployment_id: message.id,
            summary: message.summary,
            status_reason: deployment.reason(),
            running_commit_hash: message.running_commit_hash,
            stages: stages.await,
            running_config_filename: message.running_config_filename,
            versions: message.versions,
            sync_strategy: message.trigger.unwrap_or_default().sync_strategy,
        })
        .await;
        self.status(deployment).await;
    }

    /// It runs from its plan on, as its first stage follows within milliseconds.
    async fn status(&self, deployment: &Deployment) {
        let (status, status_reason) = match deployment.status() {
            Status::RollingBack => (DeploymentStatus::DeploymentRollingBack, deployment.reason()),
            _ if is_on_hold(deployment) => {
                (DeploymentStatus::DeploymentRunning, deployment.reason())
            }
            _ => (DeploymentStatus::DeploymentRunning, "the deployment is running".to_owned()),
        };
        let (deployment_id, status) = (deployment.id.to_string(), status.into());
        self.send(api::ReportDeploymentStatusChanged { deployment_id, status, status_reason })
            .await;
    }

    async fn stage(&self, deployment: &Deployment, id: StageId) {
        let Some((_, run)) = deployment.stage(id) else { return };
        self.send(api::ReportStageStatusChanged {
            deployment_id: deployment.id.to_string(),
            stage_id: id.to_string(),
            status: wire::stage_status(run.status()).into(),
            status_reason: deployment.stage_reason(id),
            requires: requires(deployment, id),
            visible: true,
            completed_at: deployment.updated_at.as_seconds(),
        })
        .await;
    }

    async fn most_recent(&self, deployment: &Deployment, status: DeploymentStatus) {
        let message = self.message(deployment);
        let reference = api::DeploymentReference {
            deployment_id: message.id,
            trigger: message.trigger,
            summary: message.summary,
            config_filename: deployment.revision.location.file_name().to_owned(),
            versions: message.versions,
            started_at: message.created_at,
            completed_at: if deployment.status().is_final() { message.updated_at } else { 0 },
        };
        self.send(api::ReportApplicationMostRecentDeployment {
            application_id: message.application_id,
            status: status.into(),
            deployment: Some(reference),
        })
        .await;
    }

    async fn deploying(&self, deploying: bool) {
        let application_id = self.assignment.id.clone();
        self.send(api::ReportApplicationDeployingStatus { application_id, deploying }).await;
    }
}

pub(super) fn is_on_hold(deployment: &Deployment) -> bool {
    deployment.current().is_some_and(|(.., run)| run.progress == Progress::Held)
}

pub(super) fn completed(deployment: &Deployment) -> api::ReportDeploymentCompleted {
    let stages = deployment.stages.iter().enumerate();
    let stages =
        stages.map(|(at, run)| (StageId(at).to_string(), wire::stage_status(run.status()).into()));
    api::ReportDeploymentCompleted {
        deployment_id: deployment.id.to_string(),
        status: wire::deployment_status(deployment.status()).into(),
        status_reason: deployment.reason(),
        stage_statuses: stages.collect(),
        completed_at: deployment.updated_at.as_seconds(),
    }
}

/// The stage that the console draws it after. All of a rollback follows the last that was reached.
fn requires(deployment: &Deployment, id: StageId) -> Vec<String> {
    let is_rollback = deployment.stage(id).is_some_and(|(plan, _)| plan.rollback);
    let reached = deployment
        .forward()
        .filter(|(.., run)| !is_rollback || run.progress != Progress::NotStarted);
    let earlier = reached.map(|(it, ..)| it).take_while(|it| *it != id);
    earlier.last().iter().map(StageId::to_string).collect()
}
