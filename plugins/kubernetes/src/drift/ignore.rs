//! `driftDetection.ignoreFields`: entries written `apiVersion:Kind:namespace:name#path`.

use anyhow::{Context, Result};

use super::path::Path;
use crate::object::{Key, Object};

pub(super) const IGNORE_OBJECT: &str = "pipecd.dev/ignore-drift-detection";

pub(super) struct Ignored(Vec<(Key, String)>);

impl Ignored {
    pub(super) fn parse(entries: &[String]) -> Result<Self> {
        let entry = |entry: &String| {
            let (object, path) = entry.split_once('#').filter(|(_, path)| !path.is_empty())?;
            // The names of roles may have colons of their own.
            let mut parts = object.splitn(4, ':').map(str::to_owned);
            let [version, kind, namespace, name] =
                [parts.next()?, parts.next()?, parts.next()?, parts.next()?];
            let group = version.split_once('/').map_or("", |(group, _)| group).to_owned();
            Some((Key { group, kind, namespace, name }, path.to_owned()))
        };
        let parsed = entries.iter().map(|text| {
            entry(text).with_context(|| {
                format!("write {text:?} in driftDetection.ignoreFields as apiVersion:Kind:namespace:name#path")
            })
        });
        parsed.collect::<Result<_>>().map(Self)
    }

    pub(super) fn hides(&self, object: &Object, path: &Path) -> bool {
        self.0.iter().any(|(key, prefix)| {
            // PipeCD writes `default` where a manifest has no namespace.
            let anywhere = key.namespace.is_empty()
                || (key.namespace == "default" && object.namespace().is_empty());
            object.is(&key.group, &key.kind)
                && object.name() == key.name
                && (anywhere || object.namespace() == key.namespace)
                && path.is_under(prefix)
        })
    }
}
