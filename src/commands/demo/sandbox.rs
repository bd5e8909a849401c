//! The demo's directory: a Git repository, a Piped file, the daemon's data and what it deploys.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use penstock_source::Author;
use tempfile::TempDir;

pub(super) const PIPED: &str = "piped.yaml";
pub(super) const REPOSITORY: &str = "repository";
pub(super) const DATA: &str = "data";
pub(super) const LOG: &str = "daemon.log";
pub(super) const MIGRATIONS: &str = "migrations";
pub(super) const WARMING: &str = "warming";
pub(super) const SLOW: &str = "slow";
pub(super) const LIVE_PAGE: &str = "www/hello/current/index.html";

/// All that a demo makes, and so all that the next one may remove.
const OURS: [&str; 8] = [PIPED, REPOSITORY, DATA, LOG, MIGRATIONS, WARMING, SLOW, "www"];

/// Marks the directory as a demo's, and is locked while one runs there.
const MARKER: &str = ".penstock-demo";

/// So that `git commit` works for someone who has never set Git up.
const GIT_SETTINGS: &str =
    "[user]\n\tname = You\n\temail = you@localhost\n[commit]\n\tgpgSign = false\n";

pub(super) struct Sandbox {
    root: PathBuf,
    author: Author,
    temporary: Option<TempDir>,
    _marker: File,
}

impl Sandbox {
    pub(super) fn claim(chosen: Option<&Path>) -> Result<Self> {
        let (path, temporary) = match chosen {
            Some(path) => (path.to_owned(), None),
            None => {
                let made = TempDir::with_prefix("penstock-demo-")
                    .context("cannot make a temporary directory; give --dir")?;
                (made.path().to_owned(), Some(made))
            }
        };
        Self::set_up(&path, temporary)
            .with_context(|| format!("cannot run the demo in {}", path.display()))
    }

    fn set_up(path: &Path, temporary: Option<TempDir>) -> Result<Self> {
        let whole = std::path::absolute(path)?;
        ensure!(
            whole.to_str().is_some_and(|text| !text.contains(char::is_control)),
            "its path must be UTF-8 with no control characters, to serve as a Git remote"
        );
        ensure!(path.is_dir() || !path.exists(), "it is not a directory");
        fs::create_dir_all(path)?;
        let root = path.canonicalize()?;
        let marker = take(&root)?;
        for name in OURS {
            remove(&root.join(name)).with_context(|| format!("cannot remove the old {name}"))?;
        }

        let repository = root.join(REPOSITORY);
        let author = Author::init(&repository, "main")?;
        (File::options().append(true).open(repository.join(".git/config"))?)
            .write_all(GIT_SETTINGS.as_bytes())?;
        author.commit_all("Begin")?;
        fs::create_dir(repository.join("hello"))?;
        fs::write(repository.join("hello/app.pipecd.yaml"), include_str!("application.yaml"))?;
        fs::write(root.join(PIPED), include_str!("piped.yaml"))?;
        Ok(Self { root, author, temporary, _marker: marker })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(super) fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.path(name)).with_context(|| format!("cannot read {name}"))
    }

    /// Commits a new text for the application's page, and gives the commit's hash.
    pub(super) fn commit(&self, subject: &str, page: &str) -> Result<String> {
        fs::write(self.path(REPOSITORY).join("hello/index.html"), format!("{page}\n"))?;
        Ok(self.author.commit_all(subject)?)
    }

    /// Spares even a temporary directory, for whoever looks into a failure.
    pub(super) fn keep(self) -> PathBuf {
        self.temporary.map(TempDir::keep);
        self.root
    }

    /// Lets the directory go, and says what became of it.
    pub(super) fn fate(self) -> String {
        match self.temporary.map(TempDir::close) {
            Some(Ok(())) => "The demo's files are removed; --dir keeps them.".to_owned(),
            _ => format!("The demo's files are in {}", self.root.display()),
        }
    }
}

/// Writes nothing in a directory that is someone else's.
fn take(root: &Path) -> Result<File> {
    ensure!(
        root.join(MARKER).is_file() || root.read_dir()?.next().is_none(),
        "it holds files that no demo made; give a new or empty directory"
    );
    let marker = File::options().append(true).create(true).open(root.join(MARKER))?;
    match marker.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another demo is running there"),
        locked => locked?,
    }
    ensure!(!penstock_store::is_in_use(&root.join(DATA)), "a daemon is running there");
    Ok(marker)
}

fn remove(path: &Path) -> std::io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
