//! `helm template`. The cluster gets the chart's objects and hooks, and no Helm release.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::chart::{self, Helm};
use super::inputs::Inputs;
use super::manifest;
use super::workspace::{Workspace, host, is_web};
use crate::config::{ChartSource, HelmChart, Input};
use crate::object::Object;
use crate::tools::{Tool, Tools, run};

/// Takes in the values, and the chart if it is in the repository.
pub(super) fn gather(
    inputs: &mut Inputs,
    application: &Path,
    chart: &HelmChart,
    input: &Input,
) -> Result<()> {
    match chart.source()? {
        ChartSource::Local => drop(chart::gather(inputs, application, &chart.path)?),
        ChartSource::Repository | ChartSource::Git => inputs.fetches = true,
    }
    let options = &input.helm_options;
    // Helm splits these options at commas, and would read what follows as another path.
    ensure!(
        !options.set_files.keys().any(|key| key.contains([',', '='])),
        "a key of helmOptions.setFiles cannot hold a comma or an equals sign"
    );
    for file in options.value_files.iter().chain(options.set_files.values()) {
        ensure!(
            !file.contains("://") || !host(file).contains('@'),
            "the address of a Helm value file cannot hold a password"
        );
        ensure!(!file.contains([',', '\\', '"', '{']), "Helm cannot take {file} as a file's name");
        if is_web(file) {
            inputs.fetches = true;
        } else {
            let found = inputs.add(application, file).context("bad file in helmOptions")?;
            ensure!(
                inputs.absolute(&found).is_file(),
                "helmOptions names {file}, which is not a file"
            );
        }
    }
    Ok(())
}

pub(super) async fn template(
    workspace: &Workspace<'_>,
    chart: &HelmChart,
    input: &Input,
    application_name: &str,
    tools: &mut Tools<'_>,
) -> Result<Vec<Object>> {
    let helm = Helm { program: tools.find(Tool::Helm, &input.helm_version).await?, workspace };
    // Fetching comes first and apart, since it reports its progress where the manifests go.
    let path = helm.fetch(chart).await?;
    let options = &input.helm_options;
    let mut command = helm.command(&[])?;
    command.args(["template", "--include-crds", "--skip-tests"]);
    let pair = |(key, value): (&String, &String)| format!("{key}={value}");
    for (flag, values) in [
        ("namespace", vec![input.namespace.clone()]),
        ("kube-version", vec![options.kube_version.clone()]),
        ("api-versions", options.api_versions.clone()),
        ("values", options.value_files.clone()),
        ("set", options.set_values.iter().map(pair).collect()),
        ("set-file", options.set_files.iter().map(pair).collect()),
    ] {
        let given = values.iter().filter(|value| !value.is_empty());
        command.args(given.map(|value| format!("--{flag}={value}")));
    }
    let release =
        if options.release_name.is_empty() { application_name } else { &options.release_name };
    command.args(["--", release]).arg(path);
    manifest::from_tool(&run(&mut command, "helm template").await?, "the Helm chart")
}
