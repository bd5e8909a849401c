//! One try at a plan: gathers what the engine's strategy rules need, and the stages that follow.

use std::time::Duration;

use futures_util::future::join_all;
use penstock_config::{Application, SkipOn};
use penstock_engine::{
    Choice, Circumstances, Deployment, Operation, Opinion, Phase, Plan, StagePlan, Strategy,
    Targets, Trigger, Version,
};
use penstock_protocol::deployment::{
    DetermineStrategyRequest, DetermineVersionsRequest, PlanPluginInput,
};
use penstock_protocol::extensions::Interface;
use penstock_protocol::model::SyncStrategy;

use super::cast::{Role, cast};
use super::placement::Placement;
use super::quorum::{self, Quorums};
use super::stages::{self, Built, Metadata};
use crate::Services;
use crate::life::blocking;
use crate::plugins::{CallError, Instance, optional, wire};
use crate::repositories::{IfLost, Sources};

/// A plugin may have to render manifests, or fetch a chart, to have an opinion.
const CONSULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// From one plugin. They are stored with the plan, so they are bounded.
const VERSIONS_MAX: usize = 100;

/// Plugins may take DetermineVersions as notice of what is about to be deployed, so a preview
/// does not call it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Deploy,
    Preview,
}

/// The plan, the metadata that each of its stages is to start with, and its gates' quorums. It
/// changes nothing.
pub(super) async fn plan(
    services: &Services,
    deployment: &Deployment,
    purpose: Purpose,
) -> Result<(Plan, Vec<Metadata>, Quorums), CallError> {
    let waiting = services.board.waiting(deployment.id);
    waiting.on("its source to be read");
    let application = read(services, deployment).await?;
    let placement = Placement::new(services.journal.state().link.targets(deployment.application));
    let roles = cast(&services.plugins.current(), &application, &placement, &waiting).await?;
    let targets: Targets =
        roles.iter().map(|role| (role.plugin.name().to_owned(), role.targets.clone())).collect();

    waiting.on("its plugins to plan it");
    let pipeline = stages::pipeline(services, &application, &roles).await?;
    let quorums = quorum::of_pipeline(&application, pipeline.iter().map(|(stage, _)| stage))?;
    let quick_sync = stages::quick_sync(services, &application, &roles).await?;
    let may_pass = may_pass_approval(services, deployment).await;
    let facts = circumstances(deployment, &application, &pipeline, &quick_sync, may_pass);
    let ruled = Choice::by_rule(&deployment.trigger, facts);
    let mut advice = Advice {
        opinions: ruled.is_none().then(Vec::new),
        versions: (purpose == Purpose::Deploy).then(Vec::new),
    };
    for role in roles.iter().filter(|role| role.instance.may_serve(Interface::Deployment)) {
        advice.consult(services, deployment, &targets, role).await?;
    }
    let Choice { strategy, summary } =
        ruled.unwrap_or_else(|| Choice::by_opinion(&advice.opinions.unwrap_or_default()));

    let built = if strategy == Strategy::Pipeline { pipeline } else { quick_sync };
    if built.iter().all(|(stage, _)| stage.rollback) {
        return Err(match strategy {
            Strategy::Pipeline => "a pipeline was asked for, and it has none".to_owned().into(),
            Strategy::QuickSync => "none of its plugins offers a quick sync".to_owned().into(),
        });
    }
    let (mut stages, metadata): (Vec<_>, _) = built.into_iter().unzip();
    if strategy == Strategy::Pipeline {
        super::preflight::check(services, deployment, &application, &roles).await?;
        mark_skipped(services, deployment, &application, &mut stages).await;
    }
    let plan = Plan {
        strategy,
        summary: services.storable(&summary),
        versions: advice.versions.unwrap_or_default(),
        targets,
        stages,
        timeout: application.timeout.into(),
        auto_rollback: application.auto_rollback,
        rollback_timeout: application.rollback_timeout.into(),
    };
    Ok((plan, metadata, if strategy == Strategy::Pipeline { quorums } else { Vec::new() }))
}

/// The application at the deployment's commit, if its files are fit to check out.
async fn read(
    services: &Services,
    deployment: &Deployment,
) -> Result<std::sync::Arc<Application>, String> {
    let revision = deployment.revision.clone();
    let source = services.repositories.source(&deployment.name, &revision, None).await?;
    let repository = services.repositories.get(&revision.location.repository)?;
    let check = repository.call(move |repository| {
        repository.git.check(&revision.commit.hash, revision.location.directory())
    });
    check.await.map_err(|error| error.to_string())?;
    Ok(source.application)
}

/// A retry of what the history no longer has counts as a request, which is the careful way.
async fn may_pass_approval(services: &Services, deployment: &Deployment) -> bool {
    if !matches!(deployment.trigger, Trigger::Retry { .. }) {
        return deployment.may_pass_approval(&services.journal.state(), |_| None);
    }
    let (state, history) = (services.journal.state(), services.history.clone());
    let deployment = deployment.clone();
    let trigger_of = move |id| Some(history.deployment(id).ok()??.trigger);
    blocking(move || deployment.may_pass_approval(&state, trigger_of)).await
}

fn circumstances(
    deployment: &Deployment,
    application: &Application,
    pipeline: &[Built],
    quick_sync: &[Built],
    may_pass_approval: bool,
) -> Circumstances {
    let subject = &deployment.revision.commit.subject;
    Circumstances {
        has_pipeline: !pipeline.is_empty(),
        pipeline_has_approval: (pipeline.iter())
            .any(|(stage, _)| stage.operation == Some(Operation::Approve)),
        quick_sync_offered: quick_sync.iter().any(|(stage, _)| !stage.rollback),
        always_use_pipeline: application.always_use_pipeline,
        subject_wants_pipeline: application.commit_matcher.wants_pipeline(subject),
        subject_wants_quick_sync: application.commit_matcher.wants_quick_sync(subject),
        first_deployment: deployment.running.is_none(),
        may_pass_approval,
    }
}

/// What plugins say of the change.
struct Advice {
    /// `None` if a rule has settled the strategy.
    opinions: Option<Vec<Opinion>>,
    /// `None` in a preview.
    versions: Option<Vec<Version>>,
}

impl Advice {
    async fn consult(
        &mut self,
        services: &Services,
        deployment: &Deployment,
        targets: &Targets,
        role: &Role,
    ) -> Result<(), CallError> {
        let Role { plugin, instance, .. } = role;
        let sources =
            services.repositories.sources(deployment, instance.access(), IfLost::CarryOn).await?;
        let input = input(services, deployment, targets, &sources);
        let mut client = instance.deployment();

        if let Some(versions) = &mut self.versions {
            let request = DetermineVersionsRequest { input: Some(input.clone()) };
            let answer = instance.ask(CONSULT_TIMEOUT, client.determine_versions(request)).await;
            let found = tolerate(role, answer)?.unwrap_or_default().versions;
            versions.extend(found.iter().take(VERSIONS_MAX).map(|found| Version {
                name: services.storable(&found.name),
                version: services.storable(&found.version),
                url: services.storable(&found.url),
            }));
        }

        let Some(opinions) = &mut self.opinions else { return Ok(()) };
        let request = DetermineStrategyRequest { input: Some(input) };
        let answer = instance.ask(CONSULT_TIMEOUT, client.determine_strategy(request)).await;
        let answer = tolerate(role, answer)?.filter(|answer| !answer.unsupported);
        opinions.extend(answer.and_then(|answer| {
            let strategy = match answer.sync_strategy() {
                SyncStrategy::Auto => return None,
                SyncStrategy::QuickSync => Strategy::QuickSync,
                SyncStrategy::Pipeline => Strategy::Pipeline,
            };
            Some(Opinion { plugin: plugin.name().to_owned(), strategy, summary: answer.summary })
        }));
        Ok(())
    }
}

fn input(
    services: &Services,
    deployment: &Deployment,
    targets: &Targets,
    sources: &Sources,
) -> PlanPluginInput {
    PlanPluginInput {
        deployment: Some(wire::deployment(services, deployment, targets)),
        running_deployment_source: sources.running_message(),
        target_deployment_source: sources.target_message(),
    }
}

/// Gives a plugin's new process the notice that its predecessor had of each deployment under way.
pub(crate) async fn remind(services: &Services, plugin: &str, instance: &Instance) {
    if !instance.is_described() || !instance.may_serve(Interface::Deployment) {
        return;
    }
    let state = services.journal.state();
    let under_way = state.applications.values().filter_map(|known| known.active());
    let reminders =
        under_way.filter(|it| it.phase == Phase::Forward).map(|deployment| async move {
            let targets =
                &deployment.plan.as_ref().filter(|it| it.targets.contains_key(plugin))?.targets;
            let sources = services
                .repositories
                .sources(deployment, instance.access(), IfLost::CarryOn)
                .await
                .ok()?;
            let input = Some(input(services, deployment, targets, &sources));
            let mut client = instance.deployment();
            let call = client.determine_versions(DetermineVersionsRequest { input });
            instance.ask(CONSULT_TIMEOUT, call).await.ok()
        });
    join_all(reminders.collect::<Vec<_>>()).await;
}

/// PipeCD ignores errors here, so plugins written for it may give them freely. One that describes
/// itself means them: this is where it checks the application's options.
fn tolerate<T>(role: &Role, answer: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match optional(answer) {
        Err(CallError::Failed(cause)) if !role.instance.is_described() => {
            tracing::warn!(plugin = role.plugin.name(), "planning goes on without it: {cause}");
            Ok(None)
        }
        answer => answer.map_err(|error| role.blame(error)),
    }
}

async fn mark_skipped(
    services: &Services,
    deployment: &Deployment,
    application: &Application,
    stages: &mut [StagePlan],
) {
    let by_paths = application.stages.iter().any(|stage| !stage.skip_on.paths.is_empty());
    let changed = if by_paths { changed_files(services, deployment).await } else { None };
    let subject = &deployment.revision.commit.subject;
    for stage in stages.iter_mut().filter(|stage| !stage.rollback) {
        let SkipOn { commit_message_prefixes, paths, .. } =
            &application.stages[stage.index].skip_on;
        let prefix = commit_message_prefixes.iter().find(|prefix| subject.starts_with(*prefix));
        let covered = |changed: &Vec<String>| changed.iter().all(|file| paths.matches(file));
        if let Some(prefix) = prefix {
            stage.skip = Some(format!("the commit message starts with {prefix:?} (skipOn)"));
        } else if !paths.is_empty() && changed.as_ref().is_some_and(covered) {
            stage.skip = Some("every changed file matches skipOn.paths".to_owned());
        }
    }
}

/// `None` when there is nothing to compare with, and then no stage is skipped for its paths.
async fn changed_files(services: &Services, deployment: &Deployment) -> Option<Vec<String>> {
    let from = deployment.running.as_ref()?.commit.hash.clone();
    let to = deployment.revision.commit.hash.clone();
    let repository = services.repositories.get(&deployment.revision.location.repository).ok()?;
    let changed = repository.call(move |repository| repository.git.changed(&from, &to)).await;
    changed.inspect_err(|error| tracing::warn!("skipOn.paths does not apply: {error}")).ok()
}
