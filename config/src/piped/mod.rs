//! The Piped file: the daemon's own configuration.

mod git;
mod plugin;
mod retention;
mod secrets;
mod variables;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use git::{Git, Repository};
pub use plugin::{DeployTarget, Plugin, PluginLocation};
pub use retention::{Keep, Retention};

use crate::envelope::{self, Kind};
use crate::field::Field;
use crate::mask::Masker;
use crate::problem::{Problem, Report, Result};
use crate::section::Section;
use crate::yaml::{self, MAX_FILE_BYTES, Node};
use secrets::Secrets;

const DEFAULT_ID: &str = "penstock";
const DEFAULT_SYNC_INTERVAL: Duration = Duration::from_mins(1);
const LOG_LEVELS: [&str; 5] = ["trace", "debug", "info", "warn", "error"];
/// Leaves room in a file name for what the daemon adds to an id.
const MAX_ID_BYTES: usize = 128;

const WITHOUT_EFFECT: [&str; 15] = [
    "name",
    "pipedKeyFile",
    "pipedKeyData",
    "webAddress",
    "appConfigSyncInterval",
    "appSelector",
    "secretManagement",
    "eventWatcher",
    "planPreview",
    "notifications",
    "platformProviders",
    "cloudProviders",
    "analysisProviders",
    "chartRepositories",
    "chartRegistries",
];

/// A Piped file, checked and with its defaults filled in.
#[derive(Clone, Debug)]
pub struct Piped {
    pub piped_id: String,
    pub project_id: String,
    pub api_address: Option<String>,
    /// `trace`, `debug`, `info`, `warn` or `error`.
    pub log_level: Option<String>,
    pub sync_interval: Duration,
    pub repositories: Vec<Repository>,
    pub git: Git,
    pub plugins: Vec<Plugin>,
    pub retention: Retention,
    /// Found in the file as a whole, so also in the sections that have no effect.
    secrets: Secrets,
}

impl Piped {
    /// Reads the file at `path`, and the key and token files that it names. Gives its warnings too.
    pub fn load(path: &Path) -> Result<(Self, Vec<Problem>)> {
        let file = path.display().to_string();
        let unreadable = |error: io::Error| Problem {
            file: file.clone(),
            line: None,
            message: format!("cannot read the Piped file: {error}"),
        };
        let bytes = read_bounded(path).map_err(unreadable)?;
        let mut folder = std::path::absolute(path).map_err(unreadable)?;
        folder.pop();

        let report = Report::new(&file);
        let mut document = piped_document(&report, &bytes)?;
        variables::expand(&file, &mut document, &|name| std::env::var(name))?;
        let mut piped = Field::root(&report, &document).section(|document| {
            document.get("kind");
            document.without_effect(&["metadata"]);
            envelope::spec(document)?.section(|spec| Self::read(spec, &folder))
        })?;
        piped.secrets = Secrets::in_document(&document);
        Ok((piped, report.into_warnings()))
    }

    /// Masks every secret that this configuration holds.
    pub fn masker(&self) -> Masker {
        let git = [&self.git.password, &self.git.ssh_key].into_iter().flatten();
        Masker::new(self.secrets.iter().chain(git).cloned())
    }

    fn read(spec: &Section, folder: &Path) -> Result<Self> {
        spec.without_effect(&WITHOUT_EFFECT);
        let id = |key| Ok::<_, Problem>(spec.get(key).text()?.unwrap_or_else(|| DEFAULT_ID.into()));
        let log_level = spec.get("logLevel").one_of(&LOG_LEVELS.map(|level| (level, level)))?;
        let sync_interval = spec.get("syncInterval").nonzero_duration()?;
        Ok(Self {
            piped_id: id("pipedID")?,
            project_id: id("projectID")?,
            api_address: spec.get("apiAddress").text()?,
            log_level: log_level.map(str::to_owned),
            sync_interval: sync_interval.unwrap_or(DEFAULT_SYNC_INTERVAL),
            repositories: Repository::read_all(&spec.get("repositories"), folder)?,
            git: spec.get("git").section(|git| Git::read(git, folder))?,
            plugins: Plugin::read_all(&spec.one_among(["plugins", "plugin"])?.1, folder)?,
            retention: spec.get("retention").section(Retention::read)?,
            secrets: Secrets::default(),
        })
    }
}

/// The file's one document of kind Piped.
fn piped_document(report: &Report, bytes: &[u8]) -> Result<Node> {
    let (mut found, mut first_other) = (None, None);
    for document in yaml::load(report.file, bytes) {
        let document = document?;
        let problem = |message| Problem::at(report.file, document.line, message);
        // Only the kind is read here, so the warnings about all the other keys are dropped.
        let glance = Report::new(report.file);
        if Field::root(&glance, &document).section(|d| Kind::read(d, "Piped"))? != Kind::Piped {
            report.warn(problem("this document is ignored, since its kind is not Piped"));
            first_other.get_or_insert(document.line);
        } else if found.is_some() {
            return Err(problem("this is a second document of kind Piped; keep one"));
        } else {
            found = Some(document);
        }
    }
    let message = "the file has no document of kind Piped";
    found.ok_or_else(|| Problem::at(report.file, first_other.unwrap_or(1), message))
}

/// Stops one byte past the limit, which is enough to tell that the file is over it.
fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `path` as seen from the Piped file's folder, so the working directory makes no difference.
fn resolve(folder: &Path, path: &str) -> PathBuf {
    folder.join(path).components().collect()
}

/// Reads a name that becomes a file name in the data directory.
fn path_component(field: &Field) -> Result<String> {
    let name = field.required_text()?;
    let is_unsafe = |c: char| matches!(c, '/' | '\\') || c.is_control();
    if matches!(&*name, "." | "..") || name.contains(is_unsafe) || name.len() > MAX_ID_BYTES {
        return Err(field.problem(format!(
            "must be usable as a file name: at most {MAX_ID_BYTES} bytes, not `.` or `..`, \
             and without `/`, `\\` or control characters"
        )));
    }
    Ok(name)
}

/// The values that the items of a list have claimed so far, and where.
struct Unique<T>(Vec<(T, String)>);

impl<T: PartialEq + Clone + fmt::Debug> Unique<T> {
    fn new() -> Self {
        Self(Vec::new())
    }

    fn claim(&mut self, value: T, field: &Field) -> Result<T> {
        if let Some((_, first)) = self.0.iter().find(|(claimed, _)| *claimed == value) {
            return Err(field.problem(format!("{value:?} is already used by {first}")));
        }
        self.0.push((value.clone(), field.path().to_owned()));
        Ok(value)
    }
}
