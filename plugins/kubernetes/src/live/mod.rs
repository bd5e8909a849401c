//! What an application has running, from watches that all applications on a target share.
//!
//! Each call says what it wants to see. That much is watched and remembered, a change to it is
//! pushed to the host, and what the next call no longer wants is dropped.

mod cache;
mod expected;
mod packed;
mod site;
mod tree;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::join_all;
use penstock_sdk::{Application, Changes, Health, LiveReport, Resource, Result, Target};

pub(crate) use self::expected::{Expected, Placed, targets};
use self::site::Site;
pub(crate) use self::site::{Look, Purpose};
use crate::cluster::Clusters;
use crate::config::Configured;
use crate::inventory::Inventory;

pub(crate) struct Watcher {
    clusters: Arc<Clusters>,
    changes: Changes,
    sites: Mutex<HashMap<String, Arc<Site>>>,
}

impl Watcher {
    pub(crate) fn new(clusters: Arc<Clusters>, changes: Changes) -> Self {
        Self { clusters, changes, sites: Mutex::default() }
    }

    pub(crate) fn look<P: Configured>(
        &self,
        application: &Application<P>,
        target: &Target<P>,
        purpose: Purpose,
    ) -> Look {
        let mut sites = self.sites.lock().unwrap_or_else(PoisonError::into_inner);
        let site = sites.entry(target.name().to_owned()).or_insert_with(|| {
            let (clusters, changes) = (Arc::clone(&self.clusters), self.changes.clone());
            Arc::new(Site::new(clusters, target.name(), target.config(), changes))
        });
        Arc::clone(site).look(application.id(), purpose)
    }

    /// A target that cannot be seen is one resource of unknown health, so the others still show.
    pub(crate) async fn report<P: Configured>(
        &self,
        application: &Application<P>,
    ) -> Result<LiveReport> {
        let targets = targets(application)?;
        let each = targets.iter().map(|target| async {
            let name = target.name();
            let found = self.resources(application, target).await.unwrap_or_else(|error| {
                let cluster = Resource::new(format!("{name}/"), name).kind("Cluster");
                vec![cluster.health(Health::Unknown, format!("{error:#}"))]
            });
            found.into_iter().map(|resource| resource.target(target.name()))
        });
        Ok(LiveReport::new(join_all(each).await.into_iter().flatten()))
    }

    async fn resources<P: Configured>(
        &self,
        application: &Application<P>,
        target: &Target<P>,
    ) -> Result<Vec<Resource>> {
        let look = self.look(application, target, Purpose::LiveState);
        look.while_up(async {
            let cluster = look.cluster().await?;
            let expected = Expected::of(application, target, &cluster).await?;
            let inventory = Inventory::load(application.host(), target.name()).await?;
            let informer = &target.config().app_state_informer;
            let tree =
                tree::Tree { look: &look, cluster: &cluster, informer, target: target.name() };
            tree.resources(&expected.watched(informer)?, inventory.as_ref()).await
        })
        .await
    }
}
