//! One watch of one kind in one namespace, shared by every application that has objects there.
//!
//! It never lists the namespace. It opens the watch, then reads each wanted object, and takes in no
//! event while it reads. So whatever changes after a read is still to come as an event.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use kube::api::{Api, DynamicObject, ListParams, WatchEvent, WatchParams};
use penstock_sdk::Result;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::cache::{Cache, Seen, Want, owner};
use super::site::{Backoff, Link};
use crate::cluster::{CALLS_MAX, Kind, explain};

/// The server ends a watch after this long. One that outlives it has lost its connection silently.
const WATCH_SECONDS: u32 = 60;
const ANSWER_TIME_MAX: Duration = Duration::from_secs(20);
/// A watch that ends sooner was not working.
const LIFE_MIN: Duration = Duration::from_secs(1);
const PAGE_ITEMS_MAX: u32 = 200;

/// Runs for as long as an [`Interest`] holds it.
pub(super) struct Watch {
    shared: Arc<Shared>,
    task: AbortHandle,
}

struct Shared {
    link: Arc<Link>,
    kind: Kind,
    namespace: String,
    cache: watch::Sender<Cache>,
    more_wanted: Notify,
}

/// Keeps what an application wants in the cache, and has its changes pushed.
pub(super) struct Interest {
    watch: Arc<Watch>,
    want: Want,
    application: Arc<str>,
}

impl Watch {
    pub(super) fn start(link: Arc<Link>, kind: Kind, namespace: String) -> Self {
        let (cache, more_wanted) = Default::default();
        let shared = Arc::new(Shared { link, kind, namespace, cache, more_wanted });
        Self { task: tokio::spawn(Arc::clone(&shared).run()).abort_handle(), shared }
    }

    /// `labels` narrows the search for what an owner controls.
    pub(super) fn interest(
        self: Arc<Self>,
        want: Want,
        labels: &str,
        application: &Arc<str>,
    ) -> Interest {
        self.shared.quietly(|cache| cache.add(want.clone(), labels, application));
        Interest { watch: self, want, application: Arc::clone(application) }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Interest {
    /// What is found, by name, once that `is_enough`. It fails rather than answer from a watch
    /// that is not running.
    pub(super) async fn until(
        &self,
        is_enough: impl Fn(&[Arc<Seen>]) -> bool,
    ) -> Result<Vec<Arc<Seen>>> {
        let shared = &self.watch.shared;
        shared.quietly(|cache| cache.need(&self.want));
        shared.more_wanted.notify_one();
        let mut cache = shared.cache.subscribe();
        let is_known = |cache: &Cache| {
            cache.broken.is_some() || cache.found(&self.want).is_some_and(|found| is_enough(&found))
        };
        let cache = cache.wait_for(is_known).await?;
        match &cache.broken {
            Some(cause) => Err(anyhow!("{cause}")),
            None => Ok(cache.found(&self.want).unwrap_or_default()),
        }
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.watch.shared.quietly(|cache| cache.remove(&self.want, &self.application));
    }
}

impl Shared {
    async fn run(self: Arc<Self>) {
        // `None` while the watch works. One failure is no news: connections are cut all the time.
        let mut backoff: Option<Backoff> = None;
        loop {
            self.link.until_up().await;
            let mut has_worked = false;
            let failure = tokio::select! {
                Err(error) = self.keep_up(&mut has_worked) => Some(error),
                _ = self.link.until_down() => None,
            };
            self.cache.send_modify(Cache::forget);
            if has_worked || failure.is_none() {
                backoff = None;
            }
            let (Some(error), Some(backoff)) = (failure, &mut backoff) else {
                backoff = Some(Backoff::default());
                // They will wait for the next attempt, and so learn of what it missed.
                self.tell_all();
                continue;
            };
            let (plural, namespace) = (&self.kind.resource.plural, &self.namespace);
            let place = if namespace.is_empty() { "" } else { " in " };
            self.set_broken(Some(format!("cannot watch {plural}{place}{namespace}: {error:#}")));
            tokio::select! {
                () = backoff.pause() => {}
                _ = self.link.until_down() => {}
            }
        }
    }

    async fn keep_up(&self, has_worked: &mut bool) -> Result<Infallible> {
        let api = self.link.cluster().await?.api(&self.kind, &self.namespace);
        let list = self.answer(api.list(&ListParams::default().limit(1))).await?;
        let mut version = list.metadata.resource_version.unwrap_or_default();
        loop {
            // Asked for again, since credentials expire.
            let api = self.link.cluster().await?.api(&self.kind, &self.namespace);
            let params = WatchParams::default().timeout(WATCH_SECONDS);
            let mut events = self.answer(api.watch(&params, &version)).await?.boxed();
            let opened = Instant::now();
            let overdue = opened + Duration::from_secs(WATCH_SECONDS.into()) + ANSWER_TIME_MAX;
            self.more_wanted.notify_one();
            loop {
                let event = tokio::select! {
                    event = events.try_next() => event.map_err(|error| anyhow!(explain(&error)))?,
                    () = self.more_wanted.notified() => {
                        self.read_more(&api).await?;
                        continue;
                    }
                    () = sleep_until(opened + LIFE_MIN), if !*has_worked => {
                        *has_worked = true;
                        self.set_broken(None);
                        continue;
                    }
                    () = sleep_until(overdue) => anyhow::bail!("the watch has fallen silent"),
                };
                match event {
                    Some(event) => version = self.take_in(event)?,
                    None => break,
                }
            }
            ensure!(opened.elapsed() > LIFE_MIN, "the server ends the watch at once");
        }
    }

    /// Gives the resource version to carry on from.
    fn take_in(&self, event: WatchEvent<DynamicObject>) -> Result<String> {
        let (object, deleted) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
            WatchEvent::Deleted(object) => (object, true),
            WatchEvent::Bookmark(mark) => return Ok(mark.metadata.resource_version),
            WatchEvent::Error(status) => anyhow::bail!(explain(&kube::Error::Api(status))),
        };
        let version = object.metadata.resource_version.clone().unwrap_or_default();
        let object = self.json(object)?;
        self.cache.send_if_modified(|cache| {
            let concerned = cache.update(&object, deleted);
            concerned.iter().for_each(|id| self.link.changes.notify(&**id));
            !concerned.is_empty()
        });
        Ok(version)
    }

    /// Reads a few of the wanted objects, so that events are not kept waiting for all of them.
    async fn read_more(&self, api: &Api<DynamicObject>) -> Result<()> {
        let unread: Vec<_> = self.cache.borrow().unread().take(CALLS_MAX).collect();
        if unread.is_empty() {
            return Ok(());
        }
        let reads = unread.iter().map(|(want, labels)| self.read(api, want, labels));
        let read = try_join_all(reads).await?;
        self.cache.send_modify(|cache| {
            unread.iter().zip(&read).for_each(|((want, _), objects)| cache.fill(want, objects));
        });
        self.more_wanted.notify_one();
        Ok(())
    }

    async fn read(
        &self,
        api: &Api<DynamicObject>,
        want: &Want,
        labels: &str,
    ) -> Result<Vec<Value>> {
        // A list by name would wait for the server's cache to catch up, and so would our events.
        if let Want::Named(name) = want {
            let found = self.answer(api.get_opt(name)).await?;
            return found.into_iter().map(|object| self.json(object)).collect();
        }
        let mut params = ListParams::default().labels(labels).limit(PAGE_ITEMS_MAX);
        let mut found = Vec::new();
        loop {
            let page = self.answer(api.list(&params)).await?;
            for object in page.items {
                let object = self.json(object)?;
                if owner(&object).as_ref() == Some(want) {
                    found.push(object);
                }
            }
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(found),
            }
        }
    }

    async fn answer<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let reply = timeout(ANSWER_TIME_MAX, call).await.ok();
        let reply = reply.with_context(|| format!("no answer in {ANSWER_TIME_MAX:?}"))?;
        if matches!(&reply, Err(kube::Error::Api(status)) if status.code == 404) {
            // Its CRD has been deleted, and its objects are missing rather than unknown.
            self.link.cluster().await?.forget_kinds();
        }
        reply.map_err(|error| anyhow!(explain(&error)))
    }

    fn json(&self, object: DynamicObject) -> Result<Value> {
        Ok(self.kind.typed(serde_json::to_value(object)?))
    }

    fn set_broken(&self, cause: Option<String>) {
        if self.cache.borrow().broken != cause {
            self.cache.send_modify(|cache| cache.broken = cause);
            self.tell_all();
        }
    }

    fn tell_all(&self) {
        self.cache.borrow().followers().for_each(|id| self.link.changes.notify(&**id));
    }

    /// Changes the cache in a way that nobody is waiting for.
    fn quietly(&self, change: impl FnOnce(&mut Cache)) {
        self.cache.send_if_modified(|cache| {
            change(cache);
            false
        });
    }
}
