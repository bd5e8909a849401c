//! The attempts that are in progress. Those at the same stage take turns.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::stage::StageId;

#[derive(Default)]
pub(super) struct Running {
    attempts: Mutex<Vec<Attempt>>,
    unfinished: TaskTracker,
    /// The parent of every attempt's own token.
    shutdown: CancellationToken,
}

struct Attempt {
    id: StageId,
    cancel: CancellationToken,
    ended: CancellationToken,
}

/// An attempt's place in the queue for its stage. Dropping it lets the next one run.
pub(super) struct Turn {
    pub(super) id: StageId,
    pub(super) cancel: CancellationToken,
    earlier: Vec<CancellationToken>,
    _ended: DropGuard,
    _unfinished: TaskTrackerToken,
}

impl Running {
    pub(super) fn enter(&self, id: StageId) -> Turn {
        let (cancel, ended) = (self.shutdown.child_token(), CancellationToken::new());
        let mut attempts = self.attempts();
        let earlier = attempts.iter().filter(|other| other.id == id);
        let earlier = earlier.map(|other| other.ended.clone()).collect();
        attempts.push(Attempt { id: id.clone(), cancel: cancel.clone(), ended: ended.clone() });
        let (_ended, _unfinished) = (ended.drop_guard(), self.unfinished.token());
        Turn { id, cancel, earlier, _ended, _unfinished }
    }

    /// Asks every attempt at the stage to stop, and says whether there was any.
    pub(super) fn stop(&self, id: &StageId) -> bool {
        let mut found = false;
        for attempt in self.attempts().iter().filter(|attempt| attempt.id == *id) {
            attempt.cancel.cancel();
            found = true;
        }
        found
    }

    /// Asks all attempts, present and future, to stop, and waits until none is left.
    pub(super) async fn shut_down(&self) {
        self.shutdown.cancel();
        self.unfinished.close();
        self.unfinished.wait().await;
    }

    pub(super) fn is_shutting_down(&self) -> bool {
        self.shutdown.is_cancelled()
    }

    fn attempts(&self) -> MutexGuard<'_, Vec<Attempt>> {
        let mut attempts = self.attempts.lock().unwrap_or_else(PoisonError::into_inner);
        attempts.retain(|attempt| !attempt.ended.is_cancelled());
        attempts
    }
}

impl Turn {
    /// Waits even when cancelled: the host takes a reply to mean that the stage is at rest.
    pub(super) async fn wait(&self) {
        for ended in &self.earlier {
            ended.cancelled().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn id(stage: &str) -> StageId {
        StageId { deployment: "d".into(), stage: stage.into() }
    }

    #[test]
    fn an_attempt_waits_for_earlier_ones_at_its_own_stage_only() {
        let running = Running::default();
        let (first, second) = (running.enter(id("a")), running.enter(id("a")));
        assert!(running.enter(id("b")).wait().now_or_never().is_some());

        assert!(running.stop(&id("a")));
        assert!(second.wait().now_or_never().is_none());
        drop(first);
        assert!(second.wait().now_or_never().is_some());
        drop(second);
        assert!(!running.stop(&id("a")));
    }
}
