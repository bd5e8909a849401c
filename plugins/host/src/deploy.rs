//! What each stage does at each of the application's sites.

use anyhow::{Context, ensure};
use penstock_sdk::Result;

use crate::release::{Release, Staged};
use crate::site::Site;
use crate::{HostPlugin, ROLLBACK, STAGE, blocking, health};

type Stage = penstock_sdk::Stage<HostPlugin>;

/// Does every site, even after one has failed: a rollback above all must reach as many as it can.
pub(crate) async fn execute(stage: &Stage) -> Result<()> {
    let mut failures = Vec::new();
    for site in Site::all(stage.application())? {
        stage.cancellation().check()?;
        if let Err(error) = execute_at(stage, &site).await {
            failures.push(format!("target {}: {error:#}", site.target));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

async fn execute_at(stage: &Stage, site: &Site) -> Result<()> {
    let source = match (stage.name(), stage.running_source()) {
        (ROLLBACK, Some(running)) => running,
        (ROLLBACK, None) => return withdraw(stage, site).await,
        _ => stage.application().source(),
    };
    let release = Release::new(site, source)?;
    // HOST_ACTIVATE stages too, so that what goes live is the commit even if the release was
    // touched while it waited.
    put_in_place(stage, &release).await?;
    if stage.name() != STAGE {
        activate(stage, &release).await?;
    }
    prune(stage, &release).await;
    Ok(())
}

async fn put_in_place(stage: &Stage, release: &Release) -> Result<()> {
    let (staging, cancellation) = (release.clone(), stage.cancellation().clone());
    let done = match blocking(move || staging.stage(&cancellation)).await? {
        Staged::Copied { files: 1 } => "Copied 1 file to".to_owned(),
        Staged::Copied { files } => format!("Copied {files} files to"),
        Staged::Repaired { paths: 1 } => "Repaired 1 path in".to_owned(),
        Staged::Repaired { paths } => format!("Repaired {paths} paths in"),
        Staged::Intact => "Found nothing to change in".to_owned(),
    };
    stage.log().info(format!("{done} {}", release.directory().display())).await;
    Ok(())
}

async fn activate(stage: &Stage, release: &Release) -> Result<()> {
    let Release { site, commit, input, .. } = release;
    stage.cancellation().check()?;
    let switching = release.clone();
    blocking(move || switching.site.switch_to(&switching.commit)).await?;
    stage.log().info(format!("Pointed {} at it", site.link().display())).await;

    if let Some(script) = &input.activate {
        stage.log().info(format!("$ {}\n", script.trim_end())).await;
        site.shell(script, commit).run(stage).await.context("activate failed")?;
    }
    if let Some(check) = &input.health_check {
        health::wait(stage, check, site, commit).await?;
    }
    // Only now, since a server makes its pid file and its logs while it comes up.
    let activated = release.clone();
    blocking(move || activated.record_activation()).await?;
    stage.log().success(format!("{commit} is live on {}", site.target)).await;
    Ok(())
}

/// Undoes a first deployment. The release stays, for whoever looks into the failure.
async fn withdraw(stage: &Stage, site: &Site) -> Result<()> {
    let (withdrawing, failed) = (site.clone(), stage.application().source().commit().to_owned());
    let done = if blocking(move || withdrawing.withdraw(&failed)).await? {
        format!("No earlier release to go back to, so removed {}", site.link().display())
    } else {
        format!("Nothing to undo on {}", site.target)
    };
    stage.log().info(done).await;
    Ok(())
}

/// A release that will not go is no reason to undo a deployment that worked.
async fn prune(stage: &Stage, release: &Release) {
    let running = stage.running_source().map(|source| source.commit().to_owned());
    let spared: Vec<_> = running.into_iter().chain([release.commit.clone()]).collect();
    let (site, keep) = (release.site.clone(), release.input.keep_releases());
    match blocking(move || site.prune(keep, &spared)).await {
        Ok(pruned) => {
            for commit in pruned {
                stage.log().info(format!("Removed the old release {commit}")).await;
            }
        }
        Err(error) => stage.log().error(format!("Old releases remain: {error:#}")).await,
    }
}
