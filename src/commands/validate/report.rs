//! What `validate` prints.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use penstock_config::{Application, Concern, Problem, Quoter};
use serde::Serialize;

use super::File;
use crate::output::{Format, line, plain, word};

#[derive(Serialize)]
pub(super) struct Report {
    valid: bool,
    files: usize,
    applications: Vec<Listed>,
    problems: Vec<Remark>,
    #[serde(skip)]
    strict: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    file: String,
    labels: BTreeMap<String, String>,
    deploy_targets: Vec<String>,
    plugins: Vec<String>,
    stages: Vec<String>,
}

/// A problem, fit to show.
#[derive(Serialize, PartialEq)]
pub(crate) struct Remark {
    severity: Severity,
    file: String,
    line: Option<usize>,
    message: String,
    /// The line itself, less whatever may be secret.
    source: Option<String>,
}

#[derive(Clone, Copy, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Severity {
    Error,
    Warning,
    Note,
}

impl Remark {
    /// `lines` is the excerpts of the problem's file.
    pub(crate) fn new(problem: &Problem, quoter: &Quoter, lines: &[String]) -> Self {
        Self {
            severity: match problem.concern {
                Concern::Invalid => Severity::Error,
                Concern::Unsupported | Concern::Unknown | Concern::Doubtful => Severity::Warning,
                Concern::Unchecked => Severity::Note,
            },
            file: problem.file.clone(),
            line: problem.line,
            message: quoter.mask(&problem.message),
            source: problem.line.and_then(|line| lines.get(line - 1)).cloned(),
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let head = format!("{}{line}: {}: {}", self.file, word(self.severity), self.message);
        f.write_str(&plain(&head).replace('\n', " "))?;
        match self.line.zip(self.source.as_ref()) {
            Some((line, source)) => write!(f, "\n{line:>5} | {}", plain(source)),
            None => Ok(()),
        }
    }
}

impl Report {
    pub(super) fn new(strict: bool) -> Self {
        Self { valid: true, files: 0, applications: Vec::new(), problems: Vec::new(), strict }
    }

    /// For a problem that has no line.
    pub(super) fn add(&mut self, problem: &Problem) {
        self.problems.push(Remark::new(problem, &Quoter::default(), &[]));
    }

    /// `piped` knows the Piped file's secrets, which a plugin may repeat about any file.
    pub(super) fn add_file<T>(&mut self, file: &File<T>, wary: bool, piped: Option<&Quoter>) {
        self.files += 1;
        let mut problems: Vec<_> = file.documents.iter().flat_map(|own| &own.problems).collect();
        if problems.is_empty() {
            return;
        }
        problems.sort_by_key(|problem| problem.line);
        let quoter = Quoter::new(&file.bytes, &file.documents).knowing(piped);
        let lines = quoter.excerpts(wary);
        for problem in problems {
            let mut remark = Remark::new(problem, &quoter, &lines);
            if self.strict && problem.concern == Concern::Unknown {
                remark.severity = Severity::Error;
            }
            self.problems.push(remark);
        }
    }

    pub(super) fn list_applications(&mut self, file: &File<Application>, piped: Option<&Quoter>) {
        let quoter = Quoter::new(&[], &file.documents).knowing(piped);
        for application in file.documents.iter().filter_map(|document| document.value.as_ref()) {
            let labels =
                application.labels.iter().map(|(key, value)| (key.clone(), quoter.mask(value)));
            self.applications.push(Listed {
                name: application.name.clone(),
                file: file.path.display().to_string(),
                labels: labels.collect(),
                deploy_targets: application.deploy_targets.clone(),
                plugins: application.plugins.clone(),
                stages: application.stages.iter().map(|stage| stage.name.clone()).collect(),
            });
        }
    }

    pub(super) fn show(mut self, format: Format) -> Result<()> {
        let count = |severity| self.problems.iter().filter(|own| own.severity == severity).count();
        let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
        self.valid = errors == 0;
        let summary = format!(
            "{} in {}: {}, {}",
            counted(self.applications.len(), "application"),
            counted(self.files, "file"),
            counted(errors, "error"),
            counted(warnings, "warning"),
        );
        let shown = match format {
            Format::Json => format.show(&self, |_, _| {}),
            _ => self.problems.iter().try_for_each(line).and_then(|()| line(summary)),
        };
        // A reader that has gone away must not turn a failure into a success.
        ensure!(self.valid, "the configuration has {}", counted(errors, "error"));
        shown
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
