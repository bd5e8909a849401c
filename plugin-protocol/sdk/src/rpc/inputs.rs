//! Turns the host's messages into the types that authors see.

use anyhow::Context;
use penstock_protocol::common::DeploymentSource;
use penstock_protocol::deployment::PlanPluginInput;

use super::State;
use crate::{Application, Change, DeploymentInfo, Host, Plugin, Result, Source};

impl<P: Plugin> State<P> {
    pub(super) fn application(
        &self,
        id: String,
        name: String,
        source: Option<DeploymentSource>,
        targets: &[String],
    ) -> Result<Application<P>> {
        let plugin_name = &self.settings.name;
        Ok(Application {
            source: Source::new(source.context("the host sent no source")?, plugin_name),
            targets: self.settings.targets(targets)?,
            plugin_config: self.settings.config()?,
            host: Host::new(self.host.clone(), plugin_name.clone(), id.clone()),
            id,
            name,
        })
    }

    pub(super) fn change(&self, input: PlanPluginInput) -> Result<Change<P>> {
        let plugin_name = &self.settings.name;
        let mut deployment = input.deployment.context("the host sent no deployment")?;
        let targets = deployment.deploy_targets_by_plugin.remove(plugin_name).unwrap_or_default();
        let running = input.running_deployment_source.filter(|s| !s.commit_hash.is_empty());
        Ok(Change {
            application: self.application(
                deployment.application_id.clone(),
                deployment.application_name.clone(),
                input.target_deployment_source,
                &targets.deploy_targets,
            )?,
            deployment: DeploymentInfo::new(deployment),
            running_source: running.map(|source| Source::new(source, plugin_name)),
        })
    }
}
