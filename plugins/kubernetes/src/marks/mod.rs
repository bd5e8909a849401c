//! The labels and annotations that say whose an object is. They are PipeCD's, so that either tool
//! can take over from the other.

mod hash;

pub(crate) use hash::{add_config_hashes, is_config_hash, spare_adopted_pods};

use crate::config::{Variant, VariantLabel};
use crate::object::Object;

pub(crate) const MANAGED_BY: &str = "pipecd.dev/managed-by";
pub(crate) const MANAGER: &str = "piped";
pub(crate) const PIPED: &str = "pipecd.dev/piped";
pub(crate) const APPLICATION: &str = "pipecd.dev/application";
pub(crate) const COMMIT: &str = "pipecd.dev/commit-hash";
pub(crate) const ORIGINAL_API_VERSION: &str = "pipecd.dev/original-api-version";
pub(crate) const RESOURCE_KEY: &str = "pipecd.dev/resource-key";

pub(crate) struct Marks<'a> {
    pub(crate) piped: &'a str,
    pub(crate) application: &'a str,
    /// The commit that the manifests were rendered from.
    pub(crate) commit: &'a str,
    pub(crate) label: &'a VariantLabel,
    pub(crate) variant: Variant,
}

impl Marks<'_> {
    /// Touches only the top-level metadata, so it restarts nothing.
    pub(crate) fn stamp(&self, object: &mut Object) {
        for (key, value) in [
            (MANAGED_BY, MANAGER),
            (PIPED, self.piped),
            (APPLICATION, self.application),
            (COMMIT, self.commit),
            (self.label.key(), self.label.value(self.variant)),
        ] {
            object.set(&["metadata", "labels", key], value);
            object.set(&["metadata", "annotations", key], value);
        }
        let (key, api_version) = (object.key(), object.api_version().to_owned());
        let key = format!("{}:{}:{}:{}", key.group, key.kind, key.namespace, key.name);
        object.set(&["metadata", "annotations", RESOURCE_KEY], key);
        object.set(&["metadata", "annotations", ORIGINAL_API_VERSION], api_version);
    }
}
