//! Records which applications the control plane lists, and what other agents did with the new ones.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use penstock_config::{Application, parse_applications};
use penstock_control_plane::{Call, Failure, api};
use penstock_engine::{
    Assignment, Command, Commit, Inheritance, Legacy, Location, State, Targets, Timestamp,
};
use penstock_protocol::model::DeploymentStatus;

use super::calling::Caller;
use super::providers;
use crate::Services;
use crate::git_watcher::pick;
use crate::life::blocking;
use crate::planner::placement::Placement;
use crate::planner::rules;

/// What PipeCD reads when an application names no file.
const DEFAULT_FILE: &str = ".pipe.yaml";

/// Commands wait meanwhile. After it, a new application goes by the control plane's name for it.
const FETCH_PATIENCE: Duration = Duration::from_mins(1);

/// A new application whose past cannot be read waits, and fails this once the others are recorded.
pub(super) async fn refresh(caller: &Caller) -> Result<(), Failure> {
    let services = &caller.services;
    let applications = caller.ask(api::ListApplications {}).await?.applications;
    let state = services.journal.state();
    let known: HashSet<_> = state.link.current().map(|(_, it)| &it.assignment.id).collect();
    let (mut listed, mut heads) = (Vec::new(), BTreeMap::new());
    let mut result = Ok(());
    for application in &applications {
        let mut assignment = assignment(services, application);
        if known.contains(&application.id) {
            listed.push((assignment, None));
            continue;
        }
        let repository = assignment.location.repository.clone();
        if !heads.contains_key(&repository) {
            heads.insert(repository.clone(), fetch(services, &repository).await);
        }
        // The control plane is about to be told the file's name, so that is the one to keep.
        let declared = match &heads[&repository] {
            Some(head) => declared(services, &assignment, head).await,
            None => None,
        };
        assignment.name = declared.as_ref().map_or(assignment.name, |it| it.name.clone());
        match inheritance(caller, application, &assignment, declared).await {
            Ok(inheritance) => listed.push((assignment, inheritance)),
            Err(failure @ Failure::Link(..)) => return Err(failure),
            Err(failure) => result = Err(failure),
        }
    }
    if result.is_ok() {
        caller.link.ledger.lock().forget(api::GetDeployment::METHOD);
    }
    *caller.link.listed.lock() = applications.into_iter().map(|it| (it.id.clone(), it)).collect();
    let assign = Command::Assign { agent: caller.link.agent.clone(), listed };
    if services.journal.submit(assign).await.is_ok_and(|news| !news.is_empty()) {
        services.repositories.all().for_each(|known| services.fetch_soon(&known.id));
        check_again(services, &state);
    }
    result
}

/// A plugin pushes changes under the id that it was last asked by, and a check listens for the id
/// that it began with. So those that began under another id than today's start over.
fn check_again(services: &Services, before: &State) {
    let (now, plugins) = (services.journal.state(), services.plugins.current());
    for (id, assigned) in now.link.current() {
        let (was, _) = before.link.identity(id, "");
        if was != assigned.assignment.id {
            plugins.all().for_each(|plugin| plugin.nudges.nudge(&was));
        }
    }
}

fn assignment(services: &Services, application: &api::Application) -> Assignment {
    let place = application.git_path.clone().unwrap_or_default();
    let repository = place.repo.unwrap_or_default().id;
    let location = Location { repository, file: file_in(&place.path, &place.config_filename) };
    // Plugins make directories from names, and the control plane takes any.
    let name =
        services.storable(&application.name).replace(|c: char| c == '/' || c.is_control(), "-");
    let name = if name.trim_matches('.').is_empty() { format!("-{name}") } else { name };
    let mut targets: Targets = (application.deploy_targets_by_plugin.iter())
        .map(|(plugin, targets)| (plugin.clone(), targets.deploy_targets.clone()))
        .collect();
    if targets.is_empty() && !providers::provider(application).is_empty() {
        targets = Placement::on_provider(providers::provider(application));
    }
    Assignment { id: application.id.clone(), name, location, targets }
}

fn file_in(directory: &str, name: &str) -> String {
    let name = if name.is_empty() { DEFAULT_FILE } else { name };
    let parts = directory.split('/').chain(name.split('/'));
    parts.filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

async fn fetch(services: &Services, repository: &str) -> Option<String> {
    let git = services.repositories.get(repository).ok()?.git.clone();
    let fetched = tokio::time::timeout(FETCH_PATIENCE, blocking(move || git.fetch())).await;
    Some(fetched.ok()?.ok()?.hash)
}

async fn declared(services: &Services, wanted: &Assignment, head: &str) -> Option<Application> {
    let repository = services.repositories.get(&wanted.location.repository).ok()?;
    let (head, file) = (head.to_owned(), wanted.location.file.clone());
    let read = repository.call(move |repository| {
        let bytes = repository.git.read(&head, &file).ok()??;
        Some(Vec::from_iter(parse_applications(&file, &bytes).into_iter().flatten()))
    });
    pick(&read.await?, &wanted.name, |it| Some(&it.name)).cloned()
}

async fn inheritance(
    caller: &Caller,
    application: &api::Application,
    assignment: &Assignment,
    declared: Option<Application>,
) -> Result<Option<Inheritance>, Failure> {
    let succeeded = application.most_recently_successful_deployment.as_ref();
    let running = succeeded.and_then(|it| {
        let targets = inherited_targets(&caller.services, application, assignment, declared);
        legacy(&caller.services, it, &assignment.location, targets)
    });
    let mut tried = running.as_ref().map(|it| it.commit.hash.clone());
    if let Some(last) = &application.most_recently_triggered_deployment
        && succeeded.is_none_or(|it| it.deployment_id != last.deployment_id)
    {
        // One that was left unfinished has not been tried.
        let question = api::GetDeployment { id: last.deployment_id.clone() };
        let found = match caller.consult(question).await? {
            Err(failure) if failure.is_final() => None,
            found => found?.deployment,
        };
        let ended = found.filter(|it| it.status() >= DeploymentStatus::DeploymentSuccess);
        tried = ended.and_then(|it| Some(it.trigger?.commit?.hash)).or(tried);
    }
    Ok(tried.map(|tried| Inheritance { tried, running }))
}

fn legacy(
    services: &Services,
    reference: &api::DeploymentReference,
    location: &Location,
    targets: Targets,
) -> Option<Legacy> {
    let time = |seconds: i64| Timestamp::from_millis(seconds.saturating_mul(1000));
    let commit = reference.trigger.as_ref()?.commit.as_ref()?;
    Some(Legacy {
        deployment: reference.deployment_id.parse().ok()?,
        commit: Commit {
            hash: commit.hash.clone(),
            subject: services.storable(commit.message.lines().next().unwrap_or_default()),
            author: services.storable(&commit.author),
            time: time(commit.created_at),
        },
        file: match reference.config_filename.as_str() {
            "" => location.file.clone(),
            name => file_in(location.directory(), name),
        },
        targets,
        at: time(reference.completed_at.max(reference.started_at)),
    })
}

/// The targets that the control plane gives it, or else where a quick sync of it would go.
fn inherited_targets(
    services: &Services,
    application: &api::Application,
    assignment: &Assignment,
    declared: Option<Application>,
) -> Targets {
    let (placement, plugins) =
        (Placement::new(assignment.targets.clone()), services.plugins.current());
    if !placement.chosen.is_empty() {
        return placement.chosen;
    }
    let Some(declared) = declared else {
        return providers::presumed(application, &services.deploy_targets());
    };
    let declared = placement.complete(&plugins, &declared);
    let named = rules::named(&plugins, &declared).unwrap_or_default().into_iter();
    named
        .filter_map(|it| Some((it.name().to_owned(), placement.targets(it, &declared).ok()?)))
        .collect()
}
