//! Application files: which files they are, and the applications that each one holds.

mod json;
mod name;
mod notification;
mod pipeline;
mod spec;
mod trigger;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

pub use pipeline::{CommitMatcher, OnInterrupt, SkipOn, Stage};
pub use trigger::OnCommit;

use crate::envelope::Kind;
use crate::field::Field;
use crate::problem::{Problem, Report, Result};
use crate::yaml::{self, Node};

/// One application, checked and with its defaults filled in.
#[derive(Clone, Debug)]
pub struct Application {
    /// Safe to use as one component of a path.
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub deploy_targets: Vec<String>,
    /// The keys of `spec.plugins`, in the order of the file.
    pub plugins: Vec<String>,
    pub always_use_pipeline: bool,
    pub auto_rollback: bool,
    pub timeout: Duration,
    pub rollback_timeout: Duration,
    pub commit_matcher: CommitMatcher,
    pub stages: Vec<Stage>,
    pub on_commit: OnCommit,
    /// Whether a sync command may deploy it.
    pub on_command: bool,
    /// If drift is repaired, how long after the last deployment at the earliest.
    pub on_out_of_sync: Option<Duration>,
    /// `spec.notification`, as JSON.
    pub notification: Option<String>,
    /// `spec.driftDetection.ignoreFields`, which are the plugins' to interpret.
    pub ignored_fields: Vec<String>,
    /// This application alone as v1 JSON, whatever form its file has: what plugins are sent.
    pub json: Vec<u8>,
    pub warnings: Vec<Problem>,
}

/// An application that cannot be deployed until its file is corrected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidApplication {
    /// A valid name, if the file shows one.
    pub name: Option<String>,
    pub problem: Problem,
}

/// Whether the file at `path` declares applications, going by its name.
pub fn is_application_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let stem = name.strip_suffix(".yaml").or_else(|| name.strip_suffix(".yml"));
    stem.is_some_and(|stem| stem == ".pipe" || stem.ends_with(".pipecd"))
}

/// Reads each application in a file, passing over PipeCD's other kinds. `path` is for messages.
///
/// Applications that a syntax error hides are still listed, as invalid, so that a slip of the
/// keyboard never looks like their removal.
pub fn parse_applications(
    path: &str,
    bytes: &[u8],
) -> Vec<Result<Application, InvalidApplication>> {
    let documents = yaml::load(path, bytes);
    if documents.is_empty() {
        let problem =
            Problem::at(path, 1, "the file is empty; declare an application or remove it");
        return vec![Err(InvalidApplication { name: None, problem })];
    }
    let mut found = Vec::new();
    let mut taken = HashSet::new();
    for document in documents {
        match document {
            Ok(document) => found.extend(read_document(path, &document, &mut taken)),
            Err(problem) => {
                let mut names = name::in_broken_text(&yaml::decode_lossy(bytes));
                names.retain(|name| taken.insert(name.clone()));
                let invalid = |name| Err(InvalidApplication { name, problem: problem.clone() });
                if names.is_empty() {
                    found.push(invalid(None));
                }
                found.extend(names.into_iter().map(Some).map(invalid));
            }
        }
    }
    found
}

/// `taken` holds the names of the file's earlier applications.
fn read_document(
    path: &str,
    document: &Node,
    taken: &mut HashSet<String>,
) -> Option<Result<Application, InvalidApplication>> {
    let report = Report::new(path);
    let read = Field::root(&report, document).section(|document| {
        match Kind::read(document, "Application")? {
            Kind::Application => spec::read(document).map(Some),
            Kind::V0Application => Err(document.get("kind").problem(spec::V0_FORM)),
            Kind::Piped | Kind::Other => Ok(None),
        }
    });
    let read = read.transpose()?;
    let name = name::in_document(document);
    if let Some(name) = name.as_ref().filter(|name| !taken.insert(name.to_string())) {
        let message = format!("an earlier application in this file is already named {name:?}");
        let problem = Problem::at(path, document.line, message);
        return Some(Err(InvalidApplication { name: None, problem }));
    }
    Some(match read {
        Ok(application) => Ok(Application { warnings: report.into_warnings(), ..application }),
        Err(problem) => Err(InvalidApplication { name, problem }),
    })
}
