//! One service on one target while a stage runs: the writes and waits that stages are made of.
//!
//! Only pauses are cut short by a cancellation. A write that was abandoned could land after the
//! rollback had looked.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use penstock_sdk::{Health, Result, Stage, Target};
use penstock_serverless::{Wait, record};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::CloudRun;
use crate::api::{Api, is_conflict};
use crate::service::{Metadata, Service};
use crate::traffic::Split;

const CONFLICTS_MAX: u32 = 8;
const CONFLICT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Site<'a> {
    pub(crate) stage: &'a Stage<CloudRun>,
    pub(crate) api: Api<'a>,
    target: &'a Target<CloudRun>,
    pub(crate) name: &'a str,
}

/// What a deployment found and chose, saved before its first write.
#[derive(Deserialize, Serialize)]
pub(crate) struct Record {
    pub(crate) service: String,
    /// The revision that it deploys.
    pub(crate) revision: String,
    pub(crate) found: Option<Found>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Found {
    pub(crate) service: Service,
    pub(crate) split: Split,
    pub(crate) latest: String,
    pub(crate) original: String,
    /// What the deployment makes of the service's labels and annotations.
    pub(crate) relabelled: Metadata,
    /// The traffic tags that it may set or remove.
    pub(crate) tags: Vec<String>,
}

impl Record {
    pub(crate) async fn load(
        stage: &Stage<CloudRun>,
        target: &Target<CloudRun>,
    ) -> Result<Option<Self>> {
        record::load(stage, target).await
    }
}

impl<'a> Site<'a> {
    pub(crate) fn new(
        stage: &'a Stage<CloudRun>,
        target: &'a Target<CloudRun>,
        name: &'a str,
    ) -> Self {
        Self { stage, api: Api::of(target), target, name }
    }

    pub(crate) async fn save(&self, found: &Record) -> Result<()> {
        record::save(self.stage, self.target, found).await
    }

    pub(crate) async fn say(&self, text: impl std::fmt::Display) {
        let line = format!("{}: {text}", self.target.name());
        self.stage.log().info(line).await;
    }

    /// The same in every stage and attempt of the deployment. `word` has 7 characters at most.
    pub(crate) fn revision_name(&self, word: &str) -> String {
        let digest = hex::encode(Sha256::digest(&self.stage.deployment().id));
        format!("{}-{word}-{}", self.name, &digest[..5])
    }

    /// Reads the service, edits it, and writes it back if that changed it. Whoever else writes in
    /// between loses nothing, since this then starts again.
    pub(crate) async fn modify(&self, edit: impl Fn(&mut Service) -> Result<()>) -> Result<()> {
        let mut conflicts = 0;
        loop {
            self.stage.cancellation().check()?;
            let before = self.api.service(self.name).await?.unwrap_or_default();
            let mut after = before.clone();
            edit(&mut after)?;
            if after == before {
                return Ok(());
            }
            match self.api.write(&after).await {
                Err(error) if is_conflict(&error) && conflicts < CONFLICTS_MAX => conflicts += 1,
                other => return other,
            }
            tokio::time::sleep(CONFLICT_PAUSE * conflicts).await;
        }
    }

    /// The service, once its status is about its latest write.
    pub(crate) async fn observed(&self) -> Result<Option<Service>> {
        let mut wait = self.wait(format!("service {} to take in its last change", self.name))?;
        loop {
            match self.api.service(self.name).await? {
                Some(service) if !service.is_observed() => wait.pause("").await?,
                settled => return Ok(settled),
            }
        }
    }

    pub(crate) async fn until_ready(&self, revision: &str) -> Result<()> {
        let mut wait = self.wait(format!("revision {revision} to be ready"))?;
        loop {
            let (health, why) = match self.api.revision(revision).await? {
                Some(found) => found.status.condition("Ready"),
                // One that cannot even be made is reported on its service.
                None => {
                    let service = self.existing().await?;
                    ensure!(service.latest() == revision, "revision {revision} is gone");
                    match service.status.condition("ConfigurationsReady") {
                        failed @ (Health::Unhealthy, _) if service.is_observed() => failed,
                        _ => (Health::Unknown, "it does not exist yet".to_owned()),
                    }
                }
            };
            match health {
                Health::Healthy => return Ok(()),
                Health::Unhealthy => bail!("revision {revision} failed: {why}"),
                _ => wait.pause(&why).await?,
            }
        }
    }

    /// Waits until the split and its tags are in force, and not only accepted.
    pub(crate) async fn until_routed(&self, split: &Split) -> Result<()> {
        self.until_shares(split, true).await
    }

    /// Asks only for the shares, since the routes may never have been ready.
    pub(crate) async fn until_routed_back(&self, split: &Split) -> Result<()> {
        self.until_shares(split, false).await
    }

    /// Until then the name is taken, and the next deployment would write to a dying service.
    pub(crate) async fn until_gone(&self) -> Result<()> {
        let mut wait = self.wait(format!("service {} to go", self.name))?;
        while self.api.service(self.name).await?.is_some() {
            wait.pause("").await?;
        }
        Ok(())
    }

    async fn until_shares(&self, split: &Split, must_be_ready: bool) -> Result<()> {
        let mut wait = self.wait(format!("the traffic to go {split}"))?;
        loop {
            let service = self.existing().await?;
            let routes = service.status.condition("RoutesReady");
            if service.is_observed()
                && Split::of(&service.status.traffic).shares == split.shares
                && (routes.0 == Health::Healthy || !must_be_ready)
            {
                self.say(format!("the traffic of {} goes {split}", self.name)).await;
                return Ok(());
            }
            let asked = Split::of(&service.spec.traffic);
            ensure!(asked.shares == split.shares, "somebody else has sent the traffic {asked}");
            match routes {
                (Health::Unhealthy, why) if service.is_observed() => {
                    bail!("Cloud Run cannot send the traffic {split}: {why}")
                }
                (Health::Unknown, why) => wait.pause(&why).await?,
                _ => wait.pause("").await?,
            }
        }
    }

    async fn existing(&self) -> Result<Service> {
        let service = self.api.service(self.name).await?;
        service.with_context(|| format!("service {} has been deleted", self.name))
    }

    fn wait(&self, what: String) -> Result<Wait<'_, CloudRun>> {
        let limit = self.stage.application().source().config()?.input.ready_timeout();
        Ok(Wait::new(self.stage, self.target, what, limit))
    }
}

/// Sets the traffic, unless the routes already amount to it.
pub(crate) fn route(service: &mut Service, split: &Split) -> Result<()> {
    ensure!(!service.metadata.name.is_empty(), "the service has been deleted");
    if Split::of(&service.spec.traffic) != *split {
        service.spec.traffic = split.routes();
    }
    Ok(())
}
