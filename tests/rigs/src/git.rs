//! Making repositories with the `git` program.

use crate::programs;
use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

/// A repository with a work tree, on branch `main`. Edits chain up to a [`commit`](Self::commit).
#[derive(Clone, Debug)]
pub struct Git {
    path: PathBuf,
}

impl Git {
    /// Creates the repository, and any directories above it.
    pub fn init(path: impl Into<PathBuf>) -> Self {
        let git = Self { path: path.into() };
        fs::create_dir_all(&git.path).unwrap();
        git.run(&["init", "--initial-branch=main", "--template="]);
        git
    }

    /// The work tree.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The work tree's path, as a remote.
    pub fn url(&self) -> String {
        self.path.display().to_string()
    }

    /// Writes a file, in place of any file or link that is there.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.make_room(path.as_ref()), content).unwrap();
        self
    }

    /// Writes a symbolic link, in place of any file or link that is there.
    pub fn link(&self, path: &str, target: &str) -> &Self {
        symlink(target, self.make_room(path.as_ref())).unwrap();
        self
    }

    /// Sets a file's executable bits.
    pub fn make_executable(&self, path: &str) -> &Self {
        fs::set_permissions(self.path.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Removes a file, a link or a directory.
    pub fn remove(&self, path: &str) -> &Self {
        let path = self.path.join(path);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        self
    }

    /// Adds or bumps a submodule without fetching it, so `url` need not work.
    pub fn submodule(&self, path: &str, url: &str, commit: &str) -> &Self {
        for (key, value) in [("path", path), ("url", url)] {
            self.run(&["config", "--file=.gitmodules", &format!("submodule.{path}.{key}"), value]);
        }
        fs::create_dir_all(self.path.join(path)).unwrap();
        self.run(&["update-index", "--add", "--cacheinfo", "160000", commit, path]);
        self
    }

    /// Commits the work tree, changed or not, and returns the commit's hash.
    pub fn commit(&self, message: &str) -> String {
        self.run(&["add", "--all"]);
        self.run(&["commit", "--allow-empty", "--message", message]);
        self.run(&["rev-parse", "HEAD"])
    }

    /// Runs `git` here, and returns its trimmed output.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        self.feed(arguments, b"")
    }

    /// Like [`run`](Self::run), with standard input.
    #[track_caller]
    pub fn feed(&self, arguments: &[&str], input: &[u8]) -> String {
        programs::run(command().current_dir(&self.path).args(arguments), input)
    }

    fn make_room(&self, path: &Path) -> PathBuf {
        let path = self.path.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&path);
        path
    }
}

/// `git`, deaf to the developer's configuration, proxies and enclosing repository.
pub(crate) fn command() -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_AUTHOR_NAME", "Ada Tester"),
        ("GIT_AUTHOR_EMAIL", "ada@example.com"),
        ("GIT_COMMITTER_NAME", "Ada Tester"),
        ("GIT_COMMITTER_EMAIL", "ada@example.com"),
    ]);
    // Background maintenance would outlive the test.
    command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
    command
}
