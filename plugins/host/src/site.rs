//! One application's directory on one deploy target.
//!
//! ```text
//! ROOT/APP/current                  a link to releases/COMMIT
//! ROOT/APP/releases/COMMIT/         whole or absent, never half made or half removed
//! ROOT/APP/.penstock/COMMIT.json    that release's record
//! ROOT/APP/.penstock/scratch/       where things are made before they are renamed into place
//! ```

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use penstock_sdk::{Application, Result, Shell, Target};
use tempfile::TempDir;

use crate::HostPlugin;

const RELEASES: &str = "releases";
const PRIVATE: &str = ".penstock";

#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) application: String,
    pub(crate) target: String,
    directory: PathBuf,
}

/// What is at `current`.
#[derive(PartialEq)]
pub(crate) enum Current {
    Missing,
    Release(String),
    LinkTo(PathBuf),
    NotALink,
}

impl Site {
    /// The application's site on each of its targets.
    pub(crate) fn all(application: &Application<HostPlugin>) -> Result<Vec<Self>> {
        let name = application.name();
        check_name("application name", name)?;
        ensure!(
            !application.targets().is_empty(),
            "{name} has no deploy target; give the plugin one with a root in the Piped file, \
             and list it in the application's spec.deployTargets"
        );
        let site = |target: &Target<HostPlugin>| Self {
            application: name.to_owned(),
            target: target.name().to_owned(),
            directory: target.config().root.0.join(name),
        };
        Ok(application.targets().iter().map(site).collect())
    }

    pub(crate) fn link(&self) -> PathBuf {
        self.directory.join("current")
    }

    pub(crate) fn release(&self, commit: &str) -> PathBuf {
        self.directory.join(RELEASES).join(commit)
    }

    pub(crate) fn record(&self, commit: &str) -> PathBuf {
        self.directory.join(PRIVATE).join(format!("{commit}.json"))
    }

    /// One of the application's commands, set to run in a release.
    pub(crate) fn shell(&self, script: &str, commit: &str) -> Shell {
        Shell::new(script)
            .directory(self.release(commit))
            .env("PENSTOCK_APPLICATION", &self.application)
            .env("PENSTOCK_COMMIT", commit)
            .env("PENSTOCK_RELEASE_DIR", self.release(commit))
            .env("PENSTOCK_TARGET", &self.target)
    }

    /// Makes the directories, and clears away what a crash left in the scratch space.
    pub(crate) fn prepare(&self) -> Result<()> {
        // Whatever cannot be removed is in nobody's way, and is tried again next time.
        let _ = fs::remove_dir_all(self.scratch_space());
        for directory in [self.directory.join(RELEASES), self.scratch_space()] {
            create_durably(&directory).with_context(|| cannot("create", &directory))?;
        }
        Ok(())
    }

    /// A directory on the releases' file system, removed when it is dropped.
    pub(crate) fn scratch(&self) -> Result<TempDir> {
        let space = self.scratch_space();
        TempDir::new_in(&space).with_context(|| cannot("write in", &space))
    }

    fn scratch_space(&self) -> PathBuf {
        self.directory.join(PRIVATE).join("scratch")
    }

    pub(crate) fn current(&self) -> Result<Current> {
        let destination = match fs::read_link(self.link()) {
            Ok(destination) => destination,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Current::Missing),
            Err(error) if error.kind() == ErrorKind::InvalidInput => return Ok(Current::NotALink),
            Err(error) => return Err(error).with_context(|| cannot("read", &self.link())),
        };
        // Joining lets a link made by hand with an absolute path be recognised too.
        let resolved = self.directory.join(&destination);
        Ok(match resolved.file_name().and_then(|name| name.to_str()) {
            Some(name) if resolved == self.release(name) => Current::Release(name.to_owned()),
            _ => Current::LinkTo(destination),
        })
    }

    /// Points `current` at a release. At no moment is it missing.
    pub(crate) fn switch_to(&self, commit: &str) -> Result<()> {
        if self.current()? == Current::Release(commit.to_owned()) {
            return Ok(());
        }
        let link = self.link();
        ensure!(
            link.is_symlink() || !link.is_dir(),
            "{} is a directory where a link belongs; move it away",
            link.display()
        );
        let scratch = self.scratch()?;
        let new_link = scratch.path().join("current");
        std::os::unix::fs::symlink(Path::new(RELEASES).join(commit), &new_link)
            .and_then(|()| rename_durably(&new_link, &link))
            .with_context(|| cannot("switch", &link))
    }

    /// Removes `current` if it points at this release, and says whether it did.
    pub(crate) fn withdraw(&self, commit: &str) -> Result<bool> {
        if self.current()? != Current::Release(commit.to_owned()) {
            return Ok(false);
        }
        let removed = fs::remove_file(self.link()).and_then(|()| sync(&self.directory));
        removed.map(|()| true).with_context(|| cannot("remove", &self.link()))
    }

    /// Keeps the `keep` releases last used, the current one and the `spared`; names the others.
    pub(crate) fn prune(&self, keep: usize, spared: &[String]) -> Result<Vec<String>> {
        let releases = self.directory.join(RELEASES);
        let entries = fs::read_dir(&releases).with_context(|| cannot("list", &releases))?;
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut commits: Vec<_> = names.filter(|name| is_commit(name)).collect();
        commits.sort_by_cached_key(|commit| {
            let used = self.record(commit).metadata().or_else(|_| self.release(commit).metadata());
            Reverse(used.and_then(|metadata| metadata.modified()).ok())
        });

        let current = self.current()?;
        let mut pruned = commits.split_off(keep.min(commits.len()));
        pruned.retain(|old| !spared.contains(old) && current != Current::Release(old.clone()));
        for commit in &pruned {
            let (release, scratch) = (self.release(commit), self.scratch()?);
            fs::rename(&release, scratch.path().join(commit))
                .and_then(|()| remove(&self.record(commit)))
                .with_context(|| cannot("remove", &release))?;
        }
        Ok(pruned)
    }
}

/// Refuses a name that would lead anywhere but to one entry of a directory.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let unsafe_character = |c: char| c == '/' || c.is_control();
    ensure!(
        !matches!(name, "" | "." | "..") && !name.contains(unsafe_character),
        "the {what} {name:?} cannot be the name of a directory"
    );
    Ok(())
}

/// Anything else among the releases was put there by someone else, and is theirs to remove.
fn is_commit(name: &str) -> bool {
    matches!(name.len(), 40 | 64) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}

/// Removes whatever is at `path`, if anything is, without following a link.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub(crate) fn rename_durably(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    to.parent().map_or(Ok(()), sync)
}

fn create_durably(directory: &Path) -> io::Result<()> {
    let missing = directory.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(directory)?;
    directory.ancestors().skip(1).take(missing).try_for_each(sync)
}
