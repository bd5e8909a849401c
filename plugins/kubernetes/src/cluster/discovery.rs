//! Which kinds a cluster serves. Only the API groups in use are asked about, so a broken aggregated
//! API elsewhere in the cluster does no harm.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use anyhow::Context;
use futures_util::FutureExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::{Request, Resource};
use penstock_sdk::Result;
use serde_json::Value;

use super::{Cluster, absent_as_none};
use crate::object::{items, text};

/// A kind at one version, as a cluster serves it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub(crate) resource: ApiResource,
    pub(crate) namespaced: bool,
}

/// The kinds seen so far, by API version.
#[derive(Default)]
pub(super) struct Discovery(Mutex<HashMap<String, Vec<Kind>>>);

impl Cluster {
    /// `None` if the cluster does not serve it. That is never cached: a CRD may arrive any time.
    pub(crate) async fn kind(&self, api_version: &str, kind: &str) -> Result<Option<Kind>> {
        let find = |kinds: &Vec<Kind>| kinds.iter().find(|one| one.resource.kind == kind).cloned();
        if let Some(known) = self.discovery.kinds().get(api_version).and_then(find) {
            return Ok(Some(known));
        }
        let Some(kinds) = self.served(api_version, |_| true).await? else { return Ok(None) };
        let found = find(&kinds);
        self.discovery.kinds().insert(api_version.to_owned(), kinds);
        Ok(found)
    }

    /// Every kind that a Namespace can hold. This alone asks about all groups.
    pub(crate) async fn namespaced_kinds(&self) -> Result<Vec<Kind>> {
        let groups = self.document("", "apis").await?.context("the cluster lists no API groups")?;
        let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
        let is_held = |one: &Value| {
            one["namespaced"] == true && items(&one["verbs"]).contains(&"list".into())
        };
        let mut kinds = BTreeMap::new();
        for version in versions.map(|one| text(&one["groupVersion"])).chain(["v1"]) {
            for kind in self.served(version, is_held).await?.unwrap_or_default() {
                let ApiResource { group, plural, .. } = &kind.resource;
                kinds.entry((group.clone(), plural.clone())).or_insert(kind);
            }
        }
        Ok(kinds.into_values().collect())
    }

    async fn served(
        &self,
        api_version: &str,
        is_wanted: fn(&Value) -> bool,
    ) -> Result<Option<Vec<Kind>>> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
        let Some(listed) = self.document(&root, version).await? else { return Ok(None) };
        let kind = |resource: &Value| {
            let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
            let name = GroupVersionKind::gvk(group, version, resource["kind"].as_str()?);
            let namespaced = resource["namespaced"] == true;
            Some(Kind { resource: ApiResource::from_gvk_with_plural(&name, plural), namespaced })
        };
        let wanted = items(&listed["resources"]).iter().filter(|one| is_wanted(one));
        Ok(Some(wanted.filter_map(kind).collect()))
    }

    /// Like [`kind`](Self::kind), but falls back on any other version of the same group: for
    /// objects that were recorded before the cluster stopped serving their version.
    pub(crate) async fn kind_at_any_version(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Kind>> {
        let Some((group, _)) = api_version.split_once('/') else {
            return self.kind(api_version, kind).await;
        };
        let listed = self.document("/apis", group).await?.unwrap_or_default();
        let versions = items(&listed["versions"]).iter();
        let mut versions: Vec<_> =
            versions.filter_map(|one| one["groupVersion"].as_str()).collect();
        versions.sort_by_key(|&version| version != api_version);
        for version in versions {
            if let Some(found) = self.kind(version, kind).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// To be called when a CRD has changed.
    pub(crate) fn forget_kinds(&self) {
        self.discovery.kinds().clear();
    }

    async fn document(&self, root: &str, name: &str) -> Result<Option<Value>> {
        let request = Request::new(root).get(name, &Default::default())?;
        self.call(|| self.client.request(request.clone()).map(absent_as_none), false).await
    }
}

impl Discovery {
    fn kinds(&self) -> std::sync::MutexGuard<'_, HashMap<String, Vec<Kind>>> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl Kind {
    /// Adds `apiVersion` and `kind`, which the items of a list come without.
    pub(crate) fn typed(&self, mut object: Value) -> Value {
        object["apiVersion"] = self.resource.api_version.as_str().into();
        object["kind"] = self.resource.kind.as_str().into();
        object
    }

    pub(super) fn is_secret(&self) -> bool {
        self.resource.group.is_empty() && self.resource.kind == "Secret"
    }

    pub(super) fn request(&self, namespace: &str) -> Request {
        let namespace = Some(namespace).filter(|name| self.namespaced && !name.is_empty());
        Request::new(DynamicObject::url_path(&self.resource, namespace))
    }
}
