//! Where a control plane says that an application goes, and how that combines with its file.
//!
//! It gives either deploy targets by plugin or, as for PipeCD's v0 agent, a platform provider. That
//! is a target's bare name, and the kind beside it says little, since `pipectl` insists on one.

use std::borrow::Cow;
use std::collections::BTreeSet;

use penstock_config::Application;
use penstock_engine::Targets;
use penstock_protocol::model::ApplicationKind;

use super::rules;
use crate::plugins::{Plugin, Plugins};

/// An assignment's targets hold a provider under this name, which no plugin can have.
const NO_PLUGIN: &str = "";

pub(crate) struct Placement {
    pub(crate) chosen: Targets,
    provider: Option<String>,
}

impl Placement {
    pub(crate) fn new(mut assigned: Targets) -> Self {
        let provider = assigned.remove(NO_PLUGIN).and_then(|mut names| names.pop());
        Self { chosen: assigned, provider }
    }

    /// What to assign to an application that has this provider.
    pub(crate) fn on_provider(name: &str) -> Targets {
        [(NO_PLUGIN.to_owned(), vec![name.to_owned()])].into()
    }

    /// Gives plugins to a file that names none. A provider does so only if nothing in the file can.
    pub(crate) fn complete<'a>(
        &self,
        plugins: &Plugins,
        application: &'a Application,
    ) -> Cow<'a, Application> {
        let mut names: Vec<_> = self.chosen.keys().cloned().collect();
        if application.deploy_targets.is_empty()
            && !application.labels.contains_key("kind")
            && let [only] = Vec::from_iter(plugins.all().filter(|it| self.is_on(it)))[..]
        {
            names.push(only.name().to_owned());
        }
        let mut application = Cow::Borrowed(application);
        if application.plugins.is_empty() && !names.is_empty() {
            application.to_mut().plugins = names;
        }
        application
    }

    pub(crate) fn targets(
        &self,
        plugin: &Plugin,
        application: &Application,
    ) -> Result<Vec<String>, String> {
        let (name, listed) = (plugin.name(), &application.deploy_targets);
        if let Some(names) = self.chosen.get(name).filter(|names| !names.is_empty()) {
            return match names.iter().find(|name| plugin.targets().all(|own| own != *name)) {
                Some(target) => Err(format!(
                    "the control plane gives it the deploy target {target}, which plugin {name} \
                     does not have"
                )),
                None => Ok(names.clone()),
            };
        }
        let has_providers = kind_of(name).is_some() && plugin.targets().next().is_some();
        match &self.provider {
            Some(provider) if self.is_on(plugin) && !listed.contains(provider) => {
                Ok(vec![provider.clone()])
            }
            // One that has left the Piped file must not give way to the target that remains.
            Some(provider) if has_providers && listed.is_empty() => Err(format!(
                "the control plane gives it the platform provider {provider}, which is no target \
                 of plugin {name}; change that, or name one in spec.deployTargets"
            )),
            _ => rules::targets(plugin, application),
        }
    }

    /// Where the plugin would deploy now, if the control plane has moved it from where it `was`.
    pub(crate) fn moved(&self, plugin: &Plugin, was: &[String]) -> Option<Vec<String>> {
        if let Some(now) = self.chosen.get(plugin.name()).filter(|now| !now.is_empty()) {
            return (BTreeSet::from_iter(now) != BTreeSet::from_iter(was)).then(|| now.clone());
        }
        let provider = self.provider.as_ref().filter(|it| self.is_on(plugin) && !was.contains(it));
        provider.map(|it| vec![it.clone()])
    }

    fn is_on(&self, plugin: &Plugin) -> bool {
        plugin.targets().any(|target| Some(target) == self.provider.as_ref())
    }
}

/// The kind of v0's applications that a plugin of this name deploys.
pub(crate) fn kind_of(plugin: &str) -> Option<ApplicationKind> {
    ApplicationKind::from_str_name(&plugin.to_uppercase())
}
