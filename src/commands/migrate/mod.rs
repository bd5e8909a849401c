//! `penstock migrate`: rewrites v0 files as v1. One file's failure stops no other.

mod disk;
mod subject;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use penstock_config::{Piped, Problem, Variables, read_bounded};
use serde::Serialize;

use self::subject::Subject;
use super::validate::Remark;
use crate::output::{Format, line, plain};
use crate::{Options, files};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Turn a Piped file's platformProviders into plugins and deploy targets
    PlatformProviders {
        /// The Piped file to rewrite
        #[arg(long, value_name = "FILE")]
        piped_config: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// Turn KubernetesApp and the other v0 kinds into Application
    ApplicationKinds {
        /// Application files, or directories to search
        #[arg(value_name = "PATH", default_value = ".")]
        paths: Vec<PathBuf>,
        /// A Piped file, to say which applications need spec.deployTargets. It is not changed
        #[arg(long, value_name = "FILE")]
        piped_config: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Change nothing unless this is the Piped file's projectID
    #[arg(long, value_name = "ID")]
    project: Option<String>,
    /// Print the diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Load each file and its backup from disk, and fail unless they are the same thing
    #[arg(long)]
    verify: bool,
}

/// What became of one file.
#[derive(Serialize)]
struct Outcome {
    file: String,
    status: Status,
    backup: Option<String>,
    /// Whether `--verify` found old and new to load to the same thing.
    verified: bool,
    /// With `--dry-run`. Secrets are masked.
    diff: Option<String>,
    /// Why it failed, or what could not be carried over.
    problems: Vec<Remark>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Status {
    Migrated,
    WouldMigrate,
    Unchanged,
    Failed,
}

pub(crate) fn run(command: Command, options: &Options) -> Result<()> {
    let (paths, subject, flags) = match command {
        Command::PlatformProviders { piped_config, flags } => {
            if flags.project.is_some() {
                read_piped(&piped_config, &flags)?;
            }
            (vec![Ok(piped_config)], Subject::Piped, flags)
        }
        Command::ApplicationKinds { paths, piped_config, flags } => {
            let piped = piped_config.map(|path| read_piped(&path, &flags)).transpose()?;
            (files::applications(&paths), Subject::Applications(piped.map(Box::new)), flags)
        }
    };
    let outcomes: Vec<_> = paths.into_iter().map(|path| migrate(path, &subject, &flags)).collect();
    let shown = match options.output {
        Format::Json => options.output.show(&outcomes, |_, _| {}),
        _ => outcomes.iter().try_for_each(Outcome::print),
    };
    let failed = outcomes.iter().filter(|outcome| outcome.status == Status::Failed).count();
    ensure!(failed == 0, "{failed} of {} files failed", outcomes.len());
    shown
}

fn read_piped(path: &Path, flags: &Flags) -> Result<Piped> {
    let bytes = read_bounded(path).map_err(|error| Problem::unreadable(path, &error))?;
    let document = Piped::inspect(path, &bytes, Variables::Kept);
    if let Some(error) = document.errors().next() {
        bail!("{error}");
    }
    // The id may come from a variable, though the others need not be set.
    let expanded = Piped::inspect(path, &bytes, Variables::ENVIRONMENT);
    let piped = expanded.value.or(document.value).expect("only an error leaves no value");
    if let Some(project) = flags.project.as_ref().filter(|project| **project != piped.project_id) {
        let (file, own) = (path.display(), &piped.project_id);
        bail!(
            "--project is {project}, but the projectID of {file}, given or by default, is {own}; nothing was changed"
        );
    }
    Ok(piped)
}

fn migrate(path: Result<PathBuf, Problem>, subject: &Subject, flags: &Flags) -> Outcome {
    let file =
        path.as_ref().map_or_else(|lost| lost.file.clone(), |path| path.display().to_string());
    let (status, problems) = (Status::Unchanged, Vec::new());
    let mut outcome = Outcome { file, status, backup: None, verified: false, diff: None, problems };
    let read = |path: PathBuf| read_bounded(&path).map_err(|e| Problem::unreadable(&path, &e));
    let (old, result) = match path.clone().and_then(read) {
        Ok(old) => {
            let result = outcome.attempt(&path.unwrap_or_default(), &old, subject, flags);
            (old, result)
        }
        Err(problem) => (Vec::new(), Err(vec![problem])),
    };
    let problems = result.unwrap_or_else(|errors| {
        outcome.status = Status::Failed;
        errors
    });
    if !problems.is_empty() {
        let quoter = subject.quoter(&old);
        let lines = quoter.excerpts(subject.is_wary_of(&outcome.file));
        outcome.problems = problems.iter().map(|own| Remark::new(own, &quoter, &lines)).collect();
    }
    outcome
}

impl Outcome {
    /// Gives what was not carried over, or else the errors.
    fn attempt(
        &mut self,
        path: &Path,
        old: &[u8],
        subject: &Subject,
        flags: &Flags,
    ) -> Result<Vec<Problem>, Vec<Problem>> {
        let failure = |message| vec![Problem { message, ..Problem::unreadable(path, &"") }];
        let (mut losses, mut backup) = (Vec::new(), disk::latest_backup(path));
        if let Some(migration) = subject.migrate(path, old)? {
            losses = migration.losses;
            if flags.dry_run {
                self.status = Status::WouldMigrate;
                self.diff = Some(subject.diff(&self.file, old, &migration.bytes));
                self.verified = flags.verify && subject.loads_the_same(path, old, &migration.bytes);
                return Ok(losses);
            }
            let kept = disk::replace(path, old, &migration.bytes);
            backup = Some(kept.map_err(|error| failure(format!("cannot write it: {error}")))?);
            self.status = Status::Migrated;
        }
        let Some(backup) = backup else { return Ok(losses) };
        self.backup = Some(backup.display().to_string());
        if flags.verify {
            let read = |path| read_bounded(path).map_err(|e| vec![Problem::unreadable(path, &e)]);
            self.verified = subject.loads_the_same(path, &read(&backup)?, &read(path)?);
            if !self.verified {
                let backup = backup.display();
                return Err(failure(format!(
                    "it does not load to the same thing as {backup}; if it has been edited on \
                     purpose, remove that backup"
                )));
            }
        }
        Ok(losses)
    }

    fn print(&self) -> Result<()> {
        self.problems.iter().for_each(|problem| eprintln!("{problem}"));
        let status = match (self.status, &self.backup) {
            (Status::Migrated, Some(backup)) => format!("migrated; the original is {backup}"),
            (Status::WouldMigrate, _) => "would be migrated".to_owned(),
            (Status::Failed, _) => "failed".to_owned(),
            _ => "nothing to migrate".to_owned(),
        };
        let verified =
            if self.verified { "; verified: old and new load to the same thing" } else { "" };
        let summary = plain(&format!("{}: {status}{verified}", self.file));
        match &self.diff {
            Some(diff) => {
                eprintln!("{summary}");
                line(plain(diff.trim_end_matches('\n')))
            }
            None => line(summary),
        }
    }
}
