//! `/api/v1/applications`

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use penstock_actors::{Services, now};
use penstock_engine::{Application, Command, Verdict};

use crate::auth::User;
use crate::error::{ApiError, Body, Reply};
use crate::{Shared, deployments, read, standing, views};

/// A sync is meant for what was just pushed, so it fetches first. But it must also work while Git
/// is down, and then deploys the last head that was seen.
const FETCH_WAIT: Duration = Duration::from_secs(10);

pub(crate) async fn list(State(services): Shared) -> Json<Vec<views::Application>> {
    let state = services.journal.state();
    let managed = state.applications.values().filter(|application| !application.is_removed());
    let mut list: Vec<_> = managed.map(|application| view(&services, application)).collect();
    list.sort_by(|a, b| a.name.cmp(&b.name));
    Json(list)
}

pub(crate) async fn get(
    State(services): Shared,
    Path(name): Path<String>,
) -> Reply<views::ApplicationDetail> {
    let application = find(&services, &name)?;
    let digests = application.health.values().filter_map(|health| health.finding.resources.clone());
    let mut resources = Vec::new();
    for listing in blobs(&services, digests.collect()).await? {
        resources.extend(serde_json::from_slice::<Vec<_>>(&listing).map_err(ApiError::internal)?);
    }
    let targets = application.reference().map(|deployed| deployed.plan.targets.clone());
    Ok(Json(views::ApplicationDetail {
        application: view(&services, &application),
        deploy_targets: targets.unwrap_or_default(),
        resources,
    }))
}

pub(crate) async fn why(State(services): Shared, Path(name): Path<String>) -> Reply<views::Why> {
    let application = find(&services, &name)?;
    let mut reason = penstock_engine::why(&application, now());
    if let Some(cause) = application.active().and_then(|active| services.board.wait(active.id)) {
        reason += &format!("; it is waiting for {cause}");
    }
    let repository = &application.location.repository;
    if let Some(error) = services.board.repository(repository).error {
        reason +=
            &format!("; repository {repository} cannot be read, so no new commit is seen: {error}");
    }
    Ok(Json(views::Why { name, reason }))
}

pub(crate) async fn diff(State(services): Shared, Path(name): Path<String>) -> Reply<views::Diff> {
    let application = find(&services, &name)?;
    let views::Application { deployed_commit, sync_status, reason, .. } =
        view(&services, &application);
    let digests = application.drift.values().filter_map(|drift| drift.finding.diff.clone());
    let digests = digests.filter(|_| sync_status == Verdict::OutOfSync).collect();
    let diff = String::from_utf8_lossy(&blobs(&services, digests).await?.join(&b'\n')).into_owned();
    Ok(Json(views::Diff { name, deployed_commit, sync_status, reason, diff }))
}

pub(crate) async fn traffic(
    State(services): Shared,
    Path(name): Path<String>,
) -> Reply<Vec<views::Route>> {
    let routes = services.traffic(&*find(&services, &name)?).await;
    routes.map(Json).map_err(|cause| ApiError::new(StatusCode::BAD_GATEWAY, cause))
}

pub(crate) async fn sync(
    State(services): Shared,
    Extension(User(by)): Extension<User>,
    Path(name): Path<String>,
    Body(views::SyncRequest { strategy }): Body<views::SyncRequest>,
) -> Reply<views::Deployment> {
    let application = find(&services, &name)?;
    let _ =
        tokio::time::timeout(FETCH_WAIT, services.refresh(&application.location.repository)).await;
    deployments::command(
        &services,
        Command::Sync { application: application.id, strategy, by },
        None,
    )
    .await
}

fn find(services: &Services, name: &str) -> Result<Arc<Application>, ApiError> {
    services.journal.state().named(name).cloned().ok_or_else(|| unknown(name))
}

pub(crate) fn unknown(name: &str) -> ApiError {
    ApiError::not_found(format!("there is no application {name}; `app list` shows those in Git"))
}

/// Any that has been deleted is left out.
async fn blobs(services: &Arc<Services>, digests: Vec<String>) -> Result<Vec<Vec<u8>>, ApiError> {
    read(services, move |services| {
        digests.iter().filter_map(|digest| services.blobs.get(digest).transpose()).collect()
    })
    .await
}

fn view(services: &Services, application: &Application) -> views::Application {
    let (board, location, now) = (&services.board, &application.location, now());
    let sync = standing::sync(board, application, now);
    let health = standing::health(board, application, now);
    views::Application {
        id: application.id,
        name: application.name.clone(),
        labels: application.policy().map(|policy| policy.labels.clone()).unwrap_or_default(),
        repository: location.repository.clone(),
        file: location.file.clone(),
        deployed_commit: application.deployed.as_ref().map(|at| at.revision.commit.hash.clone()),
        behind: application.is_behind(),
        sync_status: sync.status,
        reason: sync.reason,
        sync_checked_at: sync.checked_at,
        health: health.status,
        health_reason: health.reason,
        health_checked_at: health.checked_at,
        active_deployment: application.active().map(|active| active.id),
        last_deployment: application.last.as_ref().map(|last| last.id),
        repository_error: board.repository(&location.repository).error,
        warnings: board.warnings(location),
    }
}
