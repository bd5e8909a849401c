//! Turns an application's files into manifests.

mod manifest;
mod plain;

use std::sync::Arc;

use penstock_sdk::{Application, Log, Result, Source, Target};

use crate::config::Configured;
use crate::object::Object;

pub(crate) use manifest::documents;

/// The manifests of `source` for one target, by that commit's own settings: in the order of
/// `pipecd.dev/order`, with `input.namespace` written on all of them, cluster-scoped or not, and
/// with no marks yet. Warnings go to `log`.
pub(crate) async fn render<P: Configured>(
    _application: &Application<P>,
    source: &Source<P>,
    target: &Target<P>,
    _log: Option<&Log>,
) -> Result<Arc<Vec<Object>>> {
    let input = source.config()?.input.for_target(target.name());
    let objects = plain::load(source.directory(), source.config_filename(), &input.manifests)?;
    Ok(Arc::new(manifest::finish(objects, &input.namespace)?))
}
