//! Live state: one resource per target, the release that `current` points at.

use anyhow::Context;
use penstock_sdk::{Application, Health, LiveReport, Resource, Result};

use crate::config::Input;
use crate::site::{Current, Site};
use crate::{HostPlugin, blocking, health};

pub(crate) async fn report(application: &Application<HostPlugin>) -> Result<LiveReport> {
    let input = application.source().config()?.input;
    let mut resources = Vec::new();
    for site in Site::all(application)? {
        let resource = resource(&site, &input).await;
        resources.push(resource.with_context(|| format!("target {}", site.target))?);
    }
    Ok(LiveReport::new(resources))
}

async fn resource(site: &Site, input: &Input) -> Result<Resource> {
    let resource =
        Resource::new(format!("{}/{}", site.target, site.application), &site.application)
            .kind("Release")
            .target(&site.target)
            .metadata("path", site.link().to_string_lossy());

    let looking = site.clone();
    let (current, link, leads_somewhere) = blocking(move || {
        let link = looking.link();
        Ok((looking.current()?, link.symlink_metadata(), link.try_exists()?))
    })
    .await?;
    let commit = match current {
        _ if !leads_somewhere => {
            return Ok(resource.health(Health::Unhealthy, "no release is live"));
        }
        Current::Release(commit) => commit,
        _ => return Ok(resource.health(Health::Unknown, "current is not a link to a release")),
    };

    let (health, description) = match &input.health_check {
        None => (Health::Healthy, "the release is in place".to_owned()),
        Some(check) => match health::once(check, site, &commit).await {
            Ok(()) => (Health::Healthy, "the health check passes".to_owned()),
            Err(error) => (Health::Unhealthy, format!("the health check fails: {error:#}")),
        },
    };
    Ok(resource
        .metadata("commit", commit)
        .created_at(link?.modified()?)
        .health(health, description))
}
