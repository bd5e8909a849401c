//! The weights that are in force, read from the routing objects in each cluster.

use anyhow::Context;
use futures_util::future::try_join_all;
use penstock_sdk::{Application, Result, Target, Weights};

use crate::cluster::Clusters;
use crate::config::{Configured, Variant};
use crate::live::{Expected, targets};
use crate::routing;

pub(crate) async fn weights<P: Configured>(
    clusters: &Clusters,
    application: &Application<P>,
) -> Result<Vec<Weights>> {
    let each = targets(application)?.into_iter().map(|target| async move {
        on_target(clusters, application, target).await.with_context(|| target.name().to_owned())
    });
    Ok(try_join_all(each).await?.into_iter().flatten().collect())
}

async fn on_target<P: Configured>(
    clusters: &Clusters,
    application: &Application<P>,
    target: &Target<P>,
) -> Result<Vec<Weights>> {
    let cluster = clusters.get(target.name(), target.config()).await?;
    let Expected { config, manifests, objects, .. } =
        Expected::of(application, target, &cluster).await?;
    // Most applications have nothing that tells variants apart, and so no weights.
    let routers = routing::routers(&manifests, &config).unwrap_or_default();
    let mut weights = Vec::new();
    for placed in &objects {
        let key = placed.object.key();
        if routers.iter().all(|router| router.key() != manifests[placed.index].key()) {
            continue;
        }
        let live = match &placed.kind {
            Some(kind) => cluster.get(kind, &key.namespace, &key.name).await?,
            None => None,
        };
        let live = live.with_context(|| format!("{key} is missing from the cluster"))?;
        for route in routing::weights(&live, &manifests, &config) {
            let share = |all: Weights, one: Variant| all.variant(one.name(), route.split.of(one));
            weights.push(
                Variant::ALL.into_iter().fold(Weights::new(target.name(), &route.name), share),
            );
        }
    }
    Ok(weights)
}
