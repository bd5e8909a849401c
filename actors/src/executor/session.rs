//! The attempts that this process is running. They are kept apart from the StageExecutors, so
//! that a rebuilt one finds its stage still running and does not run it again.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use penstock_engine::{Attempt, DeploymentId, StageId};
use penstock_protocol::model::LogBlock;
use tokio_util::sync::CancellationToken;

use super::output::Output;
use crate::Services;

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<(DeploymentId, StageId), Arc<Session>>>);

pub(crate) struct Session {
    pub(crate) plugin: String,
    pub(crate) attempt: Attempt,
    /// Set to make the attempt end.
    pub(super) stop: CancellationToken,
    /// Set when the plugin says that it has sent its last line.
    pub(super) fell_silent: CancellationToken,
    pub(super) ended: CancellationToken,
    pub(super) output: Mutex<Output>,
}

/// The right to run a stage. There is at most one for each.
pub(super) struct Claim {
    pub(super) services: Arc<Services>,
    pub(super) session: Arc<Session>,
}

impl Sessions {
    pub(crate) fn get(&self, deployment: DeploymentId, stage: StageId) -> Option<Arc<Session>> {
        self.0.lock().get(&(deployment, stage)).cloned()
    }

    pub(crate) async fn drained(&self) {
        let running: Vec<_> = self.0.lock().values().cloned().collect();
        for session in running {
            session.ended.cancelled().await;
        }
    }
}

impl Session {
    /// Blocks on the disk.
    pub(crate) fn log(
        &self,
        blocks: Vec<LogBlock>,
        last: bool,
    ) -> Result<(), penstock_store::Error> {
        let written = self.output.lock().write(blocks);
        if last {
            self.fell_silent.cancel();
        }
        written
    }
}

impl Claim {
    /// Waits for the stage's previous session to end.
    pub(super) async fn take(services: &Arc<Services>, attempt: Attempt, plugin: &str) -> Self {
        let session = Arc::new(Session {
            plugin: plugin.to_owned(),
            attempt,
            stop: CancellationToken::new(),
            fell_silent: CancellationToken::new(),
            ended: CancellationToken::new(),
            output: Mutex::new(Output::new(services, attempt)),
        });
        loop {
            let previous =
                match services.sessions.0.lock().entry((attempt.deployment, attempt.stage)) {
                    Entry::Occupied(previous) => previous.get().clone(),
                    Entry::Vacant(free) => {
                        free.insert(session.clone());
                        return Self { services: services.clone(), session };
                    }
                };
            previous.ended.cancelled().await;
        }
    }
}

impl Deref for Claim {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.services.sessions.0.lock().remove(&(self.attempt.deployment, self.attempt.stage));
        self.ended.cancel();
    }
}
