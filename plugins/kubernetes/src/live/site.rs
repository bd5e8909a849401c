//! The watches of one deploy target, who needs them, and whether its cluster answers at all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use anyhow::anyhow;
use penstock_sdk::{Changes, Result};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::cache::{Seen, Want};
use super::watch::{Interest, Watch};
use crate::cluster::{Cluster, Clusters, Kind};
use crate::config::TargetConfig;
use crate::health::Health;
use crate::object::text;

/// A quiet watch and a frozen server look alike, so the server is asked this often.
const PULSE_INTERVAL: Duration = Duration::from_secs(5);
const PULSE_TIME_MAX: Duration = Duration::from_secs(10);
const PAUSE_MIN: Duration = Duration::from_millis(250);
const PAUSE_MAX: Duration = Duration::from_secs(15);

/// Nothing tells a plugin that an application is gone. One that has not been asked about for this
/// long is mentioned to the host, and dropped if the host still does not ask. The host does not
/// poll about what is in order, so each mention costs a check.
const UNASKED_BEFORE_MENTION: Duration = Duration::from_hours(6);
const UNASKED_BEFORE_DROP: Duration = Duration::from_hours(7);

const UNWATCHED_TIME_MAX: Duration = Duration::from_mins(1);

pub(super) struct Site {
    link: Arc<Link>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watches: HashMap<(Kind, String), Weak<Watch>>,
    followers: HashMap<(Arc<str>, Purpose), Follower>,
    has_pulse: bool,
}

struct Follower {
    asked_at: Instant,
    /// How long after that it is to be mentioned, if it has not been yet.
    mention_after: Option<Duration>,
    interests: Vec<Arc<Interest>>,
}

/// The two calls about an application overlap, so each holds its own interests.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    LiveState,
    Drift,
}

/// The way to a target's cluster, and to the host.
pub(super) struct Link {
    clusters: Arc<Clusters>,
    target: String,
    config: TargetConfig,
    pub(super) changes: Changes,
    /// Why the cluster does not answer.
    down: watch::Sender<Option<String>>,
}

impl Link {
    pub(super) async fn cluster(&self) -> Result<Arc<Cluster>> {
        self.clusters.get(&self.target, &self.config).await
    }

    pub(super) async fn until_up(&self) {
        let _ = self.down.subscribe().wait_for(Option::is_none).await;
    }

    pub(super) async fn until_down(&self) -> String {
        let mut down = self.down.subscribe();
        down.wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|cause| cause.clone())
            .unwrap_or_default()
    }

    async fn pulse(&self) -> Result<()> {
        let cluster = self.cluster().await?;
        let silent = |_| anyhow!("{} gave no answer in {PULSE_TIME_MAX:?}", cluster.url());
        timeout(PULSE_TIME_MAX, cluster.ping()).await.map_err(silent)?
    }
}

impl Site {
    pub(super) fn new(
        clusters: Arc<Clusters>,
        target: &str,
        config: &TargetConfig,
        changes: Changes,
    ) -> Self {
        let (target, config, down) = (target.to_owned(), config.clone(), Default::default());
        Self {
            link: Arc::new(Link { clusters, target, config, changes, down }),
            state: Mutex::default(),
        }
    }

    pub(super) fn look(self: Arc<Self>, application: &str, purpose: Purpose) -> Look {
        let follower = (Arc::from(application), purpose);
        let mut state = self.state();
        let interests =
            state.followers.remove(&follower).map(|it| it.interests).unwrap_or_default();
        let asked = Follower {
            asked_at: Instant::now(),
            mention_after: Some(UNASKED_BEFORE_MENTION),
            interests,
        };
        state.followers.insert(follower.clone(), asked);
        if !std::mem::replace(&mut state.has_pulse, true) {
            tokio::spawn(Arc::clone(&self).keep_pulse());
        }
        drop(state);
        Look { site: self, follower, interests: Mutex::default(), adds: false }
    }

    async fn keep_pulse(self: Arc<Self>) {
        let mut backoff = Backoff::default();
        while self.drop_the_forgotten() {
            let cause = self.link.pulse().await.err().map(|error| format!("{error:#}"));
            if self.link.down.send_replace(cause.clone()) != cause {
                self.state().followers.keys().for_each(|(id, _)| self.link.changes.notify(&**id));
            }
            if cause.is_some() {
                backoff.pause().await;
            } else {
                backoff = Backoff::default();
                sleep(PULSE_INTERVAL).await;
            }
        }
    }

    /// Says whether anyone is left.
    fn drop_the_forgotten(&self) -> bool {
        let mut state = self.state();
        let now = Instant::now();
        state.followers.retain(|(id, _), follower| {
            let unasked = now - follower.asked_at;
            let is_due = follower.mention_after.take_if(|after| unasked > *after).is_some();
            // A host that is still there must hear that its watch has ended.
            if is_due || unasked >= UNASKED_BEFORE_DROP {
                self.link.changes.notify(&**id);
            }
            unasked < UNASKED_BEFORE_DROP
        });
        state.watches.retain(|_, watch| watch.strong_count() > 0);
        state.has_pulse = !state.followers.is_empty();
        if !state.has_pulse {
            self.link.down.send_replace(None);
        }
        state.has_pulse
    }

    fn watch(&self, kind: &Kind, namespace: &str) -> Arc<Watch> {
        let mut state = self.state();
        let slot = state.watches.entry((kind.clone(), namespace.to_owned())).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let watch =
                Arc::new(Watch::start(Arc::clone(&self.link), kind.clone(), namespace.into()));
            *slot = Arc::downgrade(&watch);
            watch
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One call's view of a target. What it asks for stays watched until the next such call has ended.
pub(crate) struct Look {
    site: Arc<Site>,
    follower: (Arc<str>, Purpose),
    interests: Mutex<Vec<Arc<Interest>>>,
    /// Whether what the last call asked for stays watched too.
    adds: bool,
}

impl Look {
    /// For a stage, which sees only a part of the application.
    pub(crate) fn adding(mut self) -> Self {
        self.adds = true;
        self
    }

    /// For an answer that rests on something that cannot be watched.
    pub(crate) fn ask_again_soon(&self) {
        if let Some(follower) = self.site.state().followers.get_mut(&self.follower) {
            follower.mention_after = Some(UNWATCHED_TIME_MAX);
        }
    }

    /// Watches an object that is about to be written, and so learns of it with no read.
    pub(crate) fn expect(&self, kind: &Kind, namespace: &str, name: &str) {
        self.interest(kind, namespace, Want::Named(name.to_owned()), "");
    }

    /// A workload's health, once its controller has caught up with the write that gave `written`.
    pub(crate) async fn observed(&self, kind: &Kind, written: &Value) -> Result<Health> {
        let [namespace, name, uid] =
            ["namespace", "name", "uid"].map(|key| text(&written["metadata"][key]));
        let generation = written["metadata"]["generation"].as_i64();
        let interest = self.interest(kind, namespace, Want::Named(name.to_owned()), "");
        let is_it = |seen: &Arc<Seen>| seen.uid == uid && seen.observed >= generation;
        let found = interest.until(|found| found.iter().any(is_it)).await?;
        Ok(found[0].health.clone())
    }

    pub(crate) async fn cluster(&self) -> Result<Arc<Cluster>> {
        self.site.link.cluster().await
    }

    /// Fails at once if the cluster is known not to answer, or as soon as that is known.
    pub(crate) async fn while_up<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            cause = self.site.link.until_down() => Err(anyhow!(cause)),
            done = work => done,
        }
    }

    pub(crate) async fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Seen>>> {
        Ok(self.find(kind, namespace, Want::Named(name.to_owned()), "").await?.pop())
    }

    pub(super) async fn find(
        &self,
        kind: &Kind,
        namespace: &str,
        want: Want,
        labels: &str,
    ) -> Result<Vec<Arc<Seen>>> {
        self.interest(kind, namespace, want, labels).until(|_| true).await
    }

    fn interest(&self, kind: &Kind, namespace: &str, want: Want, labels: &str) -> Arc<Interest> {
        let watch = self.site.watch(kind, namespace);
        let interest = Arc::new(watch.interest(want, labels, &self.follower.0));
        self.interests.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::clone(&interest));
        interest
    }
}

impl Drop for Look {
    fn drop(&mut self) {
        let interests = self.interests.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(follower) = self.site.state().followers.get_mut(&self.follower) {
            match self.adds {
                true => follower.interests.append(interests),
                false => std::mem::swap(&mut follower.interests, interests),
            }
        }
    }
}

pub(super) struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(PAUSE_MIN)
    }
}

impl Backoff {
    pub(super) async fn pause(&mut self) {
        sleep(self.0).await;
        self.0 = (self.0 * 2).min(PAUSE_MAX);
    }
}
