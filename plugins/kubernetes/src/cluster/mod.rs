//! Talking to the API server of a deploy target, in plain JSON.

mod connect;
mod discovery;
mod error;

use std::time::Duration;

use futures_util::FutureExt;
use kube::api::{
    Api, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams,
    Preconditions,
};
use kube::core::Request;
use penstock_sdk::Result;
use serde_json::Value;

pub(crate) use connect::Clusters;
pub(crate) use discovery::Kind;
pub(crate) use error::{Refusal, explain};

/// The field manager of everything that Penstock writes.
pub(crate) const MANAGER: &str = "penstock";

/// Calls in flight for one stage and target. More are no faster on a real API server.
pub(crate) const CALLS_MAX: usize = 16;

/// Calls in flight to one target in all, each on a connection of its own. Watches are not counted.
const TARGET_CALLS_MAX: usize = 32;

/// Includes the client's own backoff on 429, 503 and 504, which honours Retry-After.
const CALL_TIME_MAX: Duration = Duration::from_secs(90);

/// The pauses before a call that got no answer is sent again. Every call here is safe to repeat.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];

const PAGE_ITEMS_MAX: u32 = 500;

/// One deploy target's cluster. A `namespace` is ignored for a kind that has none.
pub(crate) struct Cluster {
    client: kube::Client,
    url: String,
    discovery: discovery::Discovery,
    calls: tokio::sync::Semaphore,
    /// Set when the server turned down our credentials, so that they are loaded afresh.
    rejected: std::sync::atomic::AtomicBool,
}

/// Whether a write takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Real,
    DryRun,
}

impl Cluster {
    /// Where an object goes that names no namespace.
    pub(crate) fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Whether the server answers, and accepts the credentials. It needs no rights.
    pub(crate) async fn ping(&self) -> Result<()> {
        // Out of turn: a queue of calls is no sign that the server is down.
        match self.call_now(|| self.client.apiserver_version(), false).await {
            Err(error) if Refusal::code(&error) != Some(403) => Err(error),
            _ => Ok(()),
        }
    }

    /// For watches. An empty `namespace` means all. Word its errors with [`explain`].
    pub(crate) fn api(&self, kind: &Kind, namespace: &str) -> Api<DynamicObject> {
        match kind.namespaced && !namespace.is_empty() {
            true => Api::namespaced_with(self.client.clone(), namespace, &kind.resource),
            false => Api::all_with(self.client.clone(), &kind.resource),
        }
    }

    pub(crate) async fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        let request = kind.request(namespace).get(name, &GetParams::default())?;
        self.call(|| self.client.request(request.clone()).map(absent_as_none), false).await
    }

    /// The objects that match the label selector `labels`. An empty `namespace` means all.
    pub(crate) async fn list(
        &self,
        kind: &Kind,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Value>> {
        let mut params = ListParams::default().labels(labels).limit(PAGE_ITEMS_MAX);
        let mut objects = Vec::new();
        loop {
            let request = kind.request(namespace).list(&params)?;
            let mut page: Value = self.call(|| self.client.request(request.clone()), false).await?;
            if let Value::Array(items) = page["items"].take() {
                objects.extend(items.into_iter().map(|item| kind.typed(item)));
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(objects),
                Some(token) => params = params.continue_token(token),
            }
        }
    }

    /// A server-side apply, which takes the fields that it names from whoever has them.
    pub(crate) async fn apply(&self, kind: &Kind, object: &Value, mode: Mode) -> Result<Value> {
        // An apply refuses an unknown field whatever this says. To validate as well would only
        // have the server parse the text again, for repeated keys that it cannot have.
        let mut params = PatchParams::apply(MANAGER).force().validation_ignore();
        params.dry_run = mode == Mode::DryRun;
        let (collection, name) = locate(kind, object);
        let request = collection.patch(name, &params, &Patch::Apply(object))?;
        self.call(|| self.client.request(request.clone()), kind.is_secret()).await
    }

    pub(crate) async fn create(&self, kind: &Kind, object: &Value, mode: Mode) -> Result<Value> {
        let request = locate(kind, object).0.create(&post(mode), serde_json::to_vec(object)?)?;
        self.call(|| self.client.request(request.clone()), kind.is_secret()).await
    }

    pub(crate) async fn replace(&self, kind: &Kind, object: &Value, mode: Mode) -> Result<Value> {
        let (collection, name) = locate(kind, object);
        let request = collection.replace(name, &post(mode), serde_json::to_vec(object)?)?;
        self.call(|| self.client.request(request.clone()), kind.is_secret()).await
    }

    /// Sends a JSON merge patch for `live`.
    pub(crate) async fn merge(&self, kind: &Kind, live: &Value, patch: &Value) -> Result<Value> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        let (collection, name) = locate(kind, live);
        let request = collection.patch(name, &params, &Patch::Merge(patch))?;
        self.call(|| self.client.request(request.clone()), kind.is_secret()).await
    }

    /// Asks for the deletion of `live`, and of what it owns. Fails with a conflict if the object of
    /// that name is by now another one, or has changed, since it may have changed hands.
    pub(crate) async fn delete(&self, kind: &Kind, live: &Value) -> Result<()> {
        let [uid, resource_version] =
            ["uid", "resourceVersion"].map(|key| live["metadata"][key].as_str().map(String::from));
        let params =
            DeleteParams::background().preconditions(Preconditions { uid, resource_version });
        let (collection, name) = locate(kind, live);
        let request = collection.delete(name, &params)?;
        let send = || self.client.request(request.clone()).map(absent_as_none);
        self.call(send, false).await.map(drop)
    }

    async fn call<T, F>(&self, send: impl Fn() -> F, secret: bool) -> Result<T>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let _turn = self.calls.acquire().await?;
        // Boxed, so that the many callers that are waiting stay small.
        Box::pin(self.call_now(send, secret)).await
    }

    async fn call_now<T, F>(&self, send: impl Fn() -> F, secret: bool) -> Result<T>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let mut pauses = PAUSES.into_iter();
        loop {
            let Ok(reply) = tokio::time::timeout(CALL_TIME_MAX, send()).await else {
                anyhow::bail!("{} gave no usable answer in {CALL_TIME_MAX:?}", self.url);
            };
            let error = match reply {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if let Some(pause) = pauses.next().filter(|_| error::is_passing(&error)) {
                tokio::time::sleep(pause).await;
                continue;
            }
            let kube::Error::Api(status) = error else {
                anyhow::bail!("cannot reach {}: {}", self.url, explain(&error));
            };
            if status.code == 401 {
                self.rejected.store(true, std::sync::atomic::Ordering::Relaxed);
            }
            return Err(Refusal::new(&status, secret).into());
        }
    }
}

fn locate<'a>(kind: &Kind, object: &'a Value) -> (Request, &'a str) {
    let text = |key| object["metadata"][key].as_str().unwrap_or_default();
    (kind.request(text("namespace")), text("name"))
}

fn post(mode: Mode) -> PostParams {
    PostParams { dry_run: mode == Mode::DryRun, field_manager: Some(MANAGER.into()) }
}

fn absent_as_none(reply: kube::Result<Value>) -> kube::Result<Option<Value>> {
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        reply => reply.map(Some),
    }
}
