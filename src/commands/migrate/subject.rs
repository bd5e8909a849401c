//! What differs between migrating a Piped file and migrating applications.

use std::path::Path;

use penstock_config::{
    Application, Concern, Migration, Piped, Problem, Quoter, Variables, applications_agree,
    inspect_applications, is_application_file, is_piped_file, migrate_applications, migrate_piped,
    piped_files_agree,
};
use similar::TextDiff;

pub(super) enum Subject {
    Piped,
    /// With the Piped file that is to run them, if it is known.
    Applications(Option<Box<Piped>>),
}

impl Subject {
    pub(super) fn migrate(
        &self,
        path: &Path,
        old: &[u8],
    ) -> Result<Option<Migration>, Vec<Problem>> {
        let Self::Applications(piped) = self else { return migrate_piped(path, old) };
        let file = path.to_string_lossy();
        let documents = inspect_applications(&file, old);
        if documents.is_empty() && is_piped_file(old) {
            let message = "this is a Piped file; use `migrate platform-providers`".to_owned();
            return Err(vec![Problem { message, ..Problem::unreadable(path, &"") }]);
        }
        let Some(mut migration) = migrate_applications(&file, old)? else { return Ok(None) };
        for document in documents.iter().filter(|document| document.is_v0) {
            let gap = document.valid().and_then(|own| missing_target(own, piped.as_deref()));
            let loss = |gap| document.problem(Concern::Doubtful, "/spec/deployTargets", gap);
            migration.losses.extend(gap.map(loss));
        }
        Ok(Some(migration))
    }

    pub(super) fn loads_the_same(&self, path: &Path, old: &[u8], new: &[u8]) -> bool {
        match self {
            Self::Piped => piped_files_agree(path, old, new),
            Self::Applications(_) => applications_agree(old, new),
        }
    }

    pub(super) fn quoter(&self, bytes: &[u8]) -> Quoter {
        match self {
            Self::Piped => {
                Quoter::new(bytes, [&Piped::inspect(Path::new("-"), bytes, Variables::Kept)])
            }
            Self::Applications(_) => Quoter::new(bytes, &inspect_applications("", bytes)),
        }
    }

    pub(super) fn is_wary_of(&self, file: &str) -> bool {
        matches!(self, Self::Piped) || !is_application_file(file)
    }

    pub(super) fn diff(&self, file: &str, old: &[u8], new: &[u8]) -> String {
        let [old, new] = [old, new]
            .map(|bytes| self.quoter(bytes).lines(matches!(self, Self::Piped)).join("\n") + "\n");
        TextDiff::from_lines(&old, &new).unified_diff().header(file, file).to_string()
    }
}

/// v0 keeps an application's provider in the control plane, where a file cannot be migrated from.
fn missing_target(application: &Application, piped: Option<&Piped>) -> Option<String> {
    let plugin = application.labels.get("kind")?.to_lowercase();
    let wanted = &application.deploy_targets;
    let Some(piped) = piped else {
        let advice = format!(
            "the file names no platformProvider; add this if plugin {plugin} has several targets"
        );
        return wanted.is_empty().then_some(advice);
    };
    let entry = piped.plugins.iter().filter(|entry| entry.name == plugin);
    let known: Vec<_> =
        entry.flat_map(|entry| &entry.deploy_targets).map(|own| &*own.name).collect();
    let is_met = match wanted.first() {
        Some(name) => known.contains(&name.as_str()),
        None => known.len() == 1,
    };
    match known.is_empty() {
        true => {
            Some(format!("the Piped file has no provider or target for plugin {plugin}; add one"))
        }
        false => (!is_met)
            .then(|| format!("must name a target of plugin {plugin}: {}", known.join(", "))),
    }
}
