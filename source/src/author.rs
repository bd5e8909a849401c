//! Making commits without a `git` program.

use crate::error::{Cause, Error};
use git2::{ErrorCode, IndexAddOption, Repository, RepositoryInitOptions, Signature};
use std::path::{Path, PathBuf};

/// A repository with a work tree to commit to, for the demo and the benchmarks.
#[derive(Clone, Debug)]
pub struct Author {
    path: PathBuf,
}

impl Author {
    /// Creates a repository on `branch` at `path`, or opens the one that is there as it is.
    pub fn init(path: &Path, branch: &str) -> Result<Self, Error> {
        let opened = if path.join(".git").exists() {
            Repository::open(path)
        } else {
            Repository::init_opts(path, RepositoryInitOptions::new().initial_head(branch))
        };
        opened.map(|_| Self { path: path.to_owned() }).map_err(|error| {
            Cause::from(error).during(format_args!("set up a repository in {}", path.display()))
        })
    }

    /// Commits the work tree as it stands, deletions included, and returns the commit's hash.
    pub fn commit_all(&self, message: &str) -> Result<String, Error> {
        commit_all(&self.path, message).map_err(|error| {
            Cause::from(error).during(format_args!("commit in {}", self.path.display()))
        })
    }
}

fn commit_all(path: &Path, message: &str) -> Result<String, git2::Error> {
    let git = Repository::open(path)?;
    let mut index = git.index()?;
    index.add_all(["*"], IndexAddOption::DEFAULT, None)?;
    index.write()?;
    let tree = git.find_tree(index.write_tree()?)?;
    let parent = match git.head() {
        Ok(head) => Some(head.peel_to_commit()?),
        Err(error) if error.code() == ErrorCode::UnbornBranch => None,
        Err(error) => return Err(error),
    };
    let author = Signature::now("Penstock", "penstock@localhost")?;
    let parents = Vec::from_iter(&parent);
    Ok(git.commit(Some("HEAD"), &author, &author, message, &tree, &parents)?.to_string())
}
