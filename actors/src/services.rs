//! What the actors and the API share. It outlives any actor.

use std::sync::Arc;

use penstock_config::{Masker, Piped};
use penstock_store::{Blobs, Cursors, History, PluginData, StageLogs};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::executor::Sessions;
use crate::plugins::{Plugins, Tools};
use crate::repositories::Repositories;
use crate::{Board, Journal, PluginStatus};

/// Enough for any cause worth reading. Long output belongs in the stage's log.
const REASON_BYTES_MAX: usize = 2048;

pub struct Services {
    pub journal: Journal,
    pub board: Board,
    pub history: History,
    pub stage_logs: StageLogs,
    pub blobs: Blobs,
    pub(crate) plugin_data: PluginData,
    pub(crate) cursors: Cursors,
    pub(crate) piped: Piped,
    pub(crate) masker: Masker,
    pub(crate) repositories: Repositories,
    pub(crate) plugins: Plugins,
    pub(crate) tools: Tools,
    pub(crate) sessions: Sessions,
    pub(crate) stopping: CancellationToken,
    pub(crate) faults: broadcast::Sender<String>,
}

impl Services {
    /// Text from outside, made fit to store for ever: masked first, so that no cut can hide a
    /// secret from the masker, and then bounded.
    pub(crate) fn storable(&self, text: &str) -> String {
        let mut text = self.masker.mask(text.trim());
        if text.len() > REASON_BYTES_MAX {
            text.truncate(text.floor_char_boundary(REASON_BYTES_MAX));
            text.push('…');
        }
        text
    }

    pub fn plugin_statuses(&self) -> Vec<PluginStatus> {
        self.plugins.all().map(|plugin| plugin.status()).collect()
    }

    /// Fetches a repository now, and returns when what it brought is recorded or it has failed.
    pub async fn refresh(&self, repository: &str) {
        if let Ok(repository) = self.repositories.get(repository) {
            repository.refresh().await;
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Makes every actor of this name panic, to rehearse recovery.
    pub fn inject_panic(&self, actor: &str) {
        let _ = self.faults.send(actor.to_owned());
    }

    /// Ends when a panic is injected into this actor.
    pub(crate) fn fault(self: &Arc<Self>, name: &str) -> impl Future<Output = ()> + use<> {
        let kind = name.split('/').next().unwrap_or(name).to_owned();
        let mut faults = self.faults.subscribe();
        async move {
            loop {
                match faults.recv().await {
                    Ok(target) if target == kind => return,
                    Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
                    _ => {}
                }
            }
        }
    }
}
