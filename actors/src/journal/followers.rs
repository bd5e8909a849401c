//! Who is told of a commit. They are told only which applications it touched, and news that has
//! not been read merges, so a slow follower costs at most one entry per application.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use futures_util::{Stream, stream};
use parking_lot::Mutex;
use penstock_engine::{ApplicationId, State};
use tokio::sync::{Notify, watch};

#[derive(Default)]
pub(super) struct Followers {
    of_all: Mutex<Vec<Weak<Inbox>>>,
    of_one: Mutex<HashMap<ApplicationId, watch::Sender<()>>>,
}

#[derive(Default)]
struct Inbox {
    unread: Mutex<BTreeSet<ApplicationId>>,
    bell: Notify,
}

/// The applications that have changed since they were last looked at.
pub(crate) struct Changes(Arc<Inbox>);

impl Followers {
    pub(super) fn follow_all(&self, state: watch::Receiver<Arc<State>>) -> Changes {
        // Subscribing before listing means that no commit falls between the two.
        let inbox = Arc::new(Inbox::default());
        self.of_all.lock().push(Arc::downgrade(&inbox));
        let state = state.borrow().clone();
        inbox.unread.lock().extend(state.applications.keys());
        Changes(inbox)
    }

    pub(super) fn follow_one(&self, application: ApplicationId) -> watch::Receiver<()> {
        self.of_one.lock().entry(application).or_default().subscribe()
    }

    pub(super) fn tell(&self, touched: BTreeSet<ApplicationId>) {
        self.of_all.lock().retain(|inbox| {
            let Some(inbox) = inbox.upgrade() else { return false };
            inbox.unread.lock().extend(&touched);
            inbox.bell.notify_one();
            true
        });
        let mut of_one = self.of_one.lock();
        for id in &touched {
            if of_one.get(id).is_some_and(|watchers| watchers.send(()).is_err()) {
                of_one.remove(id);
            }
        }
    }
}

impl Changes {
    pub(crate) fn into_stream(self) -> impl Stream<Item = ApplicationId> {
        stream::unfold(self.0, async |inbox| {
            loop {
                let next = inbox.unread.lock().pop_first();
                match next {
                    Some(id) => return Some((id, inbox)),
                    None => inbox.bell.notified().await,
                }
            }
        })
    }
}
