//! The log, for reading while the daemon has it open.

use axum::Json;
use axum::extract::State;
use penstock_engine::Seq;
use penstock_replay::{event_json, state_at};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Params, Reply};
use crate::{Shared, read};

const EVENTS_PER_PAGE_MAX: usize = 10_000;

#[derive(Deserialize)]
pub(crate) struct EventParams {
    from: Option<Seq>,
    limit: Option<usize>,
}

pub(crate) async fn events(
    State(services): Shared,
    Params(EventParams { from, limit }): Params<EventParams>,
) -> Reply<Vec<Value>> {
    let limit = limit.unwrap_or(usize::MAX).min(EVENTS_PER_PAGE_MAX);
    let page = read(&services, move |services| {
        let records = services.history.records(from.unwrap_or(1)).take(limit);
        records.map(|record| Ok(event_json(&record?))).collect()
    });
    page.await.map(Json)
}

#[derive(Deserialize)]
pub(crate) struct StateParams {
    at: Option<Seq>,
}

pub(crate) async fn state(
    State(services): Shared,
    Params(StateParams { at }): Params<StateParams>,
) -> Reply<Value> {
    read(&services, move |services| Ok(state_at(&services.history, at)?.to_json())).await.map(Json)
}
