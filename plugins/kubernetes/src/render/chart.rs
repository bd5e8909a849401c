//! Brings a chart and its dependencies into the workspace, from wherever they are kept.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

use super::inputs::Inputs;
use super::workspace::{Workspace, is_web, unnamed};
use super::{git, manifest};
use crate::config::{ChartSource, HelmChart};
use crate::object::{items, text};
use crate::tools::run;

/// Takes in a chart and those that it depends on by `file://`. Gives where it is.
pub(super) fn gather(inputs: &mut Inputs, from: &Path, path: &str) -> Result<PathBuf> {
    let chart = inputs.add(from, path).context("bad helmChart.path")?;
    let found = inputs.absolute(&chart);
    ensure!(
        found.is_file() || found.join("Chart.yaml").is_file(),
        "helmChart.path: there is no chart at {path}"
    );
    let (mut pending, mut seen) = (vec![chart.clone()], BTreeSet::new());
    while let Some(chart) = pending.pop() {
        if !seen.insert(chart.clone()) {
            continue;
        }
        for Dependency { name, repository } in dependencies(&inputs.absolute(&chart))? {
            match repository.strip_prefix("file://") {
                Some(path) => pending
                    .push((inputs.add(&chart, path)).with_context(|| {
                        format!("bad dependency {name} of {}", chart.display())
                    })?),
                None => inputs.fetches |= !repository.is_empty(),
            }
        }
    }
    Ok(chart)
}

struct Dependency {
    name: String,
    repository: String,
}

fn dependencies(chart: &Path) -> Result<Vec<Dependency>> {
    let mut found = Vec::new();
    for name in ["Chart.yaml", "requirements.yaml"].into_iter().filter(|n| chart.join(n).is_file())
    {
        for document in manifest::settings(&chart.join(name), Path::new(name))? {
            found.extend(items(&document["dependencies"]).iter().map(|one| Dependency {
                name: text(&one["name"]).to_owned(),
                repository: text(&one["repository"]).to_owned(),
            }));
        }
    }
    Ok(found)
}

impl Dependency {
    fn is_vendored(&self, chart: &Path) -> bool {
        let is_it = |file: &str| {
            let version = file.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('-'));
            let is_version =
                |v: &str| v.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
            file == self.name || version.is_some_and(is_version)
        };
        let mut files = std::fs::read_dir(chart.join("charts")).into_iter().flatten().flatten();
        self.repository.is_empty() || files.any(|file| is_it(&file.file_name().to_string_lossy()))
    }
}

pub(super) struct Helm<'a> {
    pub(super) program: PathBuf,
    pub(super) workspace: &'a Workspace<'a>,
}

impl Helm<'_> {
    /// Runs in the application's directory, and knows of these repositories.
    pub(super) fn command(&self, repositories: &[&str]) -> Result<Command> {
        let mut command = Command::new(&self.program);
        self.workspace
            .lend_credentials(command.current_dir(self.workspace.application()), repositories)?;
        Ok(command)
    }

    /// Gives a directory or an archive that needs nothing more.
    pub(super) async fn fetch(&self, chart: &HelmChart) -> Result<PathBuf> {
        let path = match chart.source()? {
            ChartSource::Local => self.workspace.application().join(&chart.path),
            ChartSource::Repository => {
                let pulled = self.pull(chart).await;
                return pulled.with_context(|| format!("cannot fetch the chart {}", chart.name));
            }
            ChartSource::Git => {
                let clone = git::clone(self.workspace, chart)
                    .await
                    .context("cannot fetch helmChart.gitRemote")?;
                clone.join(gather(&mut Inputs::new(&clone), Path::new(""), &chart.path)?)
            }
        };
        self.add_dependencies(&path).await.context("cannot fetch the chart's dependencies")?;
        Ok(path)
    }

    async fn pull(&self, chart: &HelmChart) -> Result<PathBuf> {
        let repository = chart.repository.trim_end_matches('/');
        let known = self.workspace.chart_repository(repository);
        let address = known.map_or(repository, |known| known.address.trim_end_matches('/'));
        let prefix = if address.starts_with("oci://") {
            address.to_owned()
        } else if known.is_some() || is_web(address) {
            let mut update = self.command(&[repository])?;
            run(update.args(["repo", "update"]), "helm repo update").await?;
            known.map_or_else(|| unnamed(0), |known| known.name.clone())
        } else {
            bail!("{repository} is neither an address nor one of the plugin's chartRepositories")
        };
        let folder = self.workspace.path("pulled");
        std::fs::create_dir(&folder)?;
        let mut pull = self.command(&[repository])?;
        pull.arg("pull")
            .arg("--destination")
            .arg(&folder)
            .arg(format!("--version={}", chart.version));
        self.allow_plain_http(&mut pull, &[address]);
        run(pull.args(["--", &format!("{prefix}/{}", chart.name)]), "helm pull").await?;
        Ok(std::fs::read_dir(folder)?.next().context("helm pull wrote no file")??.path())
    }

    async fn add_dependencies(&self, chart: &Path) -> Result<()> {
        let needed = dependencies(chart)?;
        if needed.iter().all(|dependency| dependency.is_vendored(chart)) {
            return Ok(());
        }
        let repositories: Vec<_> = needed.iter().map(|one| one.repository.as_str()).collect();
        let mut command = self.command(&repositories)?;
        // `build` keeps to Chart.lock, and is `update` when there is none.
        self.allow_plain_http(command.args(["dependency", "build"]).arg(chart), &repositories);
        run(&mut command, "helm dependency build").await.map(drop)
    }

    fn allow_plain_http(&self, command: &mut Command, addresses: &[&str]) {
        let mut registries = addresses.iter().filter_map(|one| self.workspace.chart_registry(one));
        if registries.any(|registry| registry.insecure) {
            command.arg("--plain-http");
        }
    }
}
