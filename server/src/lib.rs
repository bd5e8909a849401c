//! The HTTP API. The CLI can do nothing that it cannot. The routes are in `docs/api.md`.

mod applications;
mod auth;
mod deployments;
mod error;
mod health;
mod preview;
mod replay;
mod standing;
mod store;
pub mod views;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::{get, post};
use penstock_actors::Services;

use crate::error::ApiError;

/// Commands carry a few short fields.
const BODY_BYTES_MAX: usize = 64 * 1024;

type Shared = axum::extract::State<Arc<Services>>;

pub struct Options {
    pub admin_token: String,
    /// Serves the route that makes an actor panic.
    pub allow_faults: bool,
}

pub fn router(services: Arc<Services>, options: Options) -> Router {
    let mut api = Router::new()
        .route("/status", get(health::status))
        .route("/applications", get(applications::list))
        .route("/applications/{name}", get(applications::get))
        .route("/applications/{name}/why", get(applications::why))
        .route("/applications/{name}/diff", get(applications::diff))
        .route("/applications/{name}/sync", post(applications::sync))
        .route("/applications/{name}/traffic", get(applications::traffic))
        .route("/plan-preview", post(preview::preview))
        .route("/deployments", get(deployments::list))
        .route("/deployments/{id}", get(deployments::get))
        .route("/deployments/{id}/logs", get(deployments::logs))
        .route("/deployments/{id}/explain", get(replay::explain))
        .route("/deployments/{id}/approve", post(deployments::approve))
        .route("/deployments/{id}/skip", post(deployments::skip))
        .route("/deployments/{id}/cancel", post(deployments::cancel))
        .route("/deployments/{id}/retry", post(deployments::retry))
        .route("/store/backup", get(store::backup))
        .route("/events", get(replay::events))
        .route("/events/stream", get(replay::event_stream))
        .route("/events/next", get(replay::next_events))
        .route("/export", get(replay::export))
        .route("/verify", get(replay::verify))
        .route("/state/diff", get(replay::diff))
        .route("/state", get(replay::state));
    if options.allow_faults {
        api = api.route("/faults/panic/{actor}", post(health::inject_panic));
    }
    let admin_token = Arc::from(options.admin_token);
    Router::new()
        .route("/healthz", get(health::healthz))
        .route("/readyz", get(health::readyz))
        .nest(
            "/api/v1",
            api.layer(axum::middleware::from_fn_with_state(admin_token, auth::require)),
        )
        .fallback(async || ApiError::not_found("there is no such route"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .with_state(services)
}

/// Reads the disk where that stalls no other request.
async fn read<T: Send + 'static>(
    services: &Arc<Services>,
    work: impl FnOnce(&Services) -> Result<T, penstock_store::Error> + Send + 'static,
) -> Result<T, ApiError> {
    let services = services.clone();
    Ok(tokio::task::spawn_blocking(move || work(&services)).await.map_err(ApiError::internal)??)
}
