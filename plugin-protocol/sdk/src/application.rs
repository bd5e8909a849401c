//! What a call is about: an application, its sources, and the targets it goes to.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use penstock_protocol::{common, model};
use penstock_yaml::Node;
use serde::de::DeserializeOwned;

use crate::{Host, Plugin, Result, decode};

/// An application at one commit, as this plugin sees it.
pub struct Application<P: Plugin> {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) source: Source<P>,
    pub(crate) targets: Vec<Target<P>>,
    pub(crate) plugin_config: Arc<P::Config>,
    pub(crate) host: Host,
}

impl<P: Plugin> Application<P> {
    /// An opaque id, fit for marking what the plugin deploys.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The name that people know it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The commit being deployed or, for live state and drift, the one to compare with.
    pub fn source(&self) -> &Source<P> {
        &self.source
    }

    /// Those of the plugin's deploy targets that the application goes to.
    pub fn targets(&self) -> &[Target<P>] {
        &self.targets
    }

    /// The plugin's `config` in the Piped file.
    pub fn plugin_config(&self) -> &P::Config {
        &self.plugin_config
    }

    /// What the host offers to any call about this application.
    pub fn host(&self) -> &Host {
        &self.host
    }
}

/// An application on its way from one commit to another.
pub struct Change<P: Plugin> {
    pub(crate) application: Application<P>,
    pub(crate) deployment: DeploymentInfo,
    pub(crate) running_source: Option<Source<P>>,
}

impl<P: Plugin> Change<P> {
    /// The application at the commit being deployed.
    pub fn application(&self) -> &Application<P> {
        &self.application
    }

    /// The deployment that makes this change.
    pub fn deployment(&self) -> &DeploymentInfo {
        &self.deployment
    }

    /// The last commit that was deployed successfully, if any was.
    pub fn running_source(&self) -> Option<&Source<P>> {
        self.running_source.as_ref()
    }
}

/// Facts about a deployment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeploymentInfo {
    /// An opaque id.
    pub id: String,
    /// When it was triggered, to the second.
    pub created_at: SystemTime,
    /// Who asked for it or, if nobody did, the commit's author.
    pub triggered_by: String,
    /// The remote of the application's repository.
    pub repository_url: String,
    /// A line about why it runs as it does.
    pub summary: String,
    /// The application's labels.
    pub labels: BTreeMap<String, String>,
    /// The id of the daemon, or the piped, that runs it.
    pub piped_id: String,
    /// The names of its stages, those of other plugins and of its rollback included.
    pub stages: Vec<String>,
}

impl DeploymentInfo {
    pub(crate) fn new(deployment: model::Deployment) -> Self {
        let trigger = deployment.trigger.unwrap_or_default();
        let repository = deployment.git_path.and_then(|path| path.repo).unwrap_or_default();
        let created_at = Duration::from_secs(deployment.created_at.try_into().unwrap_or(0));
        Self {
            id: deployment.id,
            created_at: UNIX_EPOCH + created_at,
            triggered_by: if trigger.commander.is_empty() {
                trigger.commit.unwrap_or_default().author
            } else {
                trigger.commander
            },
            repository_url: repository.remote,
            summary: deployment.summary,
            labels: deployment.labels,
            piped_id: deployment.piped_id,
            stages: deployment.stages.into_iter().map(|stage| stage.name).collect(),
        }
    }
}

/// An application's files at one commit.
pub struct Source<P: Plugin> {
    message: common::DeploymentSource,
    plugin_name: String,
    plugin: PhantomData<P>,
}

impl<P: Plugin> Source<P> {
    pub(crate) fn new(message: common::DeploymentSource, plugin_name: &str) -> Self {
        Self { message, plugin_name: plugin_name.to_owned(), plugin: PhantomData }
    }

    /// The commit's full hash.
    pub fn commit(&self) -> &str {
        &self.message.commit_hash
    }

    /// The application's directory, inside a checkout that lasts until the call returns.
    pub fn directory(&self) -> &Path {
        Path::new(&self.message.application_directory)
    }

    /// The top of the checkout that holds that directory.
    pub fn repository_root(&self) -> &Path {
        let root = Path::new(&self.message.shared_config_directory).parent();
        let holds_it = |root: &&Path| root.is_absolute() && self.directory().starts_with(root);
        root.filter(holds_it).unwrap_or(self.directory())
    }

    /// The name of the application file in that directory.
    pub fn config_filename(&self) -> &str {
        &self.message.application_config_filename
    }

    /// Decodes the plugin's entry under `spec.plugins`. That waits until now so that a mistake in
    /// an old commit fails only a stage that needs that commit.
    pub fn config(&self) -> Result<P::ApplicationConfig> {
        let (file, plugin) = (self.config_filename(), &self.plugin_name);
        let document = self.document()?;
        let plugins = document.get("spec").and_then(|spec| spec.get("plugins"));
        let own = plugins.and_then(|all| all.entries().iter().find(|entry| entry.key == *plugin));
        decode::node(own.map(|entry| &entry.node))
            .with_context(|| format!("bad spec.plugins.{plugin} in {file}"))
    }

    /// Decodes the `with` of each stage of this name in the pipeline at this commit, in order.
    pub fn stage_options<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        let document = self.document()?;
        let stages =
            ["spec", "pipeline", "stages"].iter().try_fold(&document, |at, key| at.get(key));
        (stages.into_iter().flat_map(Node::items))
            .filter(|stage| stage.get("name").and_then(Node::text) == Some(name))
            .map(|stage| decode::node(stage.get("with")))
            .collect::<Result<_>>()
            .with_context(|| format!("bad options of {name} in {}", self.config_filename()))
    }

    /// The application's `spec.driftDetection.ignoreFields`, each written `OBJECT#PATH`.
    pub fn ignored_fields(&self) -> Result<Vec<String>> {
        let document = self.document()?;
        let path = ["spec", "driftDetection", "ignoreFields"];
        let fields: Result<Option<_>> =
            decode::node(path.iter().try_fold(&document, |at, key| at.get(key)));
        fields.map(Option::unwrap_or_default).with_context(|| {
            format!("bad spec.driftDetection.ignoreFields in {}", self.config_filename())
        })
    }

    fn document(&self) -> Result<Node> {
        decode::document(&self.message.application_config)
            .with_context(|| format!("cannot read {}", self.config_filename()))
    }
}

/// A place to deploy to, from the plugin's `deployTargets` in the Piped file.
pub struct Target<P: Plugin>(Arc<TargetSettings<P::TargetConfig>>);

struct TargetSettings<C> {
    name: String,
    labels: BTreeMap<String, String>,
    config: C,
}

impl<P: Plugin> Target<P> {
    pub(crate) fn new(
        name: String,
        labels: BTreeMap<String, String>,
        config: P::TargetConfig,
    ) -> Self {
        Self(Arc::new(TargetSettings { name, labels, config }))
    }

    /// The name by which applications choose it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its `labels`.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.0.labels
    }

    /// Its `config`.
    pub fn config(&self) -> &P::TargetConfig {
        &self.0.config
    }
}

impl<P: Plugin> Clone for Target<P> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
