//! What an application has on one target. Nothing is ever deleted that is not listed here.
//!
//! An object is listed before it is first written, gets its UID afterwards, and stays listed until
//! it has been seen to be gone.

use std::collections::BTreeMap;

use anyhow::Context;
use penstock_sdk::{Host, Result};
use serde::{Deserialize, Serialize};

use crate::config::Variant;
use crate::object::Key;

/// On each object, Penstock's own id of the application that last applied it. PipeCD's label cannot
/// serve, since that may be an adopted id.
pub(crate) const OWNER: &str = "penstock.dev/application";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inventory {
    pub(crate) identity: Identity,
    /// Namespaces are as in the cluster: empty exactly when the kind has none.
    #[serde(with = "pairs")]
    pub(crate) objects: BTreeMap<Key, Entry>,
}

/// The ids in PipeCD's labels: those that PipeCD gave, if the objects were adopted from it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) application: String,
    pub(crate) piped: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) api_version: String,
    /// `None` while it is only intended: it may or may not have been created.
    pub(crate) uid: Option<String>,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Primary,
    Canary,
    Baseline,
    /// A hook, or an object with `generateName`. It belongs to one deployment and may come and go.
    Hook,
}

impl From<Variant> for Role {
    fn from(variant: Variant) -> Self {
        match variant {
            Variant::Primary => Self::Primary,
            Variant::Canary => Self::Canary,
            Variant::Baseline => Self::Baseline,
        }
    }
}

impl Inventory {
    /// `None` if nothing was ever deployed there from this data directory.
    pub(crate) async fn load(host: &Host, target: &str) -> Result<Option<Self>> {
        let Some(bytes) = host.shared_object(&key(target)).await? else { return Ok(None) };
        serde_json::from_slice(&bytes)
            .with_context(|| format!("the inventory of {target} is damaged"))
    }

    pub(crate) async fn save(&self, host: &Host, target: &str) -> Result<()> {
        host.put_shared_object(&key(target), serde_json::to_vec(self)?).await
    }
}

fn key(target: &str) -> String {
    format!("inventory-{target}")
}

/// Stores a map as a list, since JSON's keys can only be strings.
pub(crate) mod pairs {
    use super::{BTreeMap, Deserialize, Key, Serialize};

    pub(crate) fn serialize<S: serde::Serializer, T: Serialize>(
        map: &BTreeMap<Key, T>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub(crate) fn deserialize<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<Key, T>, D::Error> {
        Vec::<(Key, T)>::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}
