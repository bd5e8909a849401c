//! The handle through which everything else is reached.

mod writing;

pub use self::writing::{Change, Identity};
use crate::{
    checkout::{Access, Checkout, Pool, Rendered},
    content::{self, Kind, Patience, Snapshot, Submodules, Tree},
    error::{Cause, Error, Outcome, fail},
    mirror::Mirror,
    remote::{Origin, Remote, known_hosts},
    sharing::lock,
};
use git2::Oid;
use std::{
    collections::{BTreeMap, VecDeque},
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::Path,
    sync::{Arc, Mutex},
};

/// Commits kept in memory. They share their unchanged directories, so each costs little.
const SNAPSHOTS_MAX: usize = 16;

/// [`Repository::read`] is for configuration. A larger file is an error, not an allocation.
const READ_BYTES_MAX: usize = 16 << 20;

/// A commit, as people know it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// The full hash.
    pub hash: String,
    /// The message's first paragraph, on one line.
    pub subject: String,
    /// The author's name.
    pub author: String,
    /// When it was authored, in Unix seconds.
    pub time: i64,
}

/// A change that is not merged yet: a commit, or else the head of a branch.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// Fetched first, if given.
    pub branch: Option<String>,
    /// A full hash.
    pub commit: Option<String>,
}

/// What merging a [`Proposal`] would do to the branch.
#[derive(Clone, Debug)]
pub struct Merge {
    /// The proposed commit's hash.
    pub proposed: String,
    /// The commit to compare with, unless the proposed one is the first.
    pub before: Option<String>,
    /// The result, which can be read and checked out like any commit.
    pub after: Commit,
}

/// One branch of a remote repository, mirrored on disk. Clones are cheap and share everything.
///
/// Commits are named by their full hash, and paths start at the repository's root.
#[derive(Clone)]
pub struct Repository(Arc<Inner>);

struct Inner {
    origin: Origin,
    branch: String,
    mirror: Arc<Mirror>,
    submodules: Submodules,
    pool: Arc<Pool>,
    rendered: Rendered,
    /// The most recently used come first.
    snapshots: Mutex<VecDeque<Arc<Snapshot>>>,
}

impl Repository {
    /// Opens or creates the mirror and the checkouts in `directory`, and clears away whatever a
    /// crash left there. Does not contact the remote.
    pub fn open(directory: &Path, remote: Remote) -> Result<Self, Error> {
        Inner::open(directory, remote).map(|inner| Self(Arc::new(inner))).map_err(|cause| {
            cause.during(format_args!("open the Git mirror in {}", directory.display()))
        })
    }

    /// Fetches the branch and returns its head. Heads that were fetched before stay available.
    pub fn fetch(&self) -> Result<Commit, Error> {
        let Inner { origin, branch, mirror, .. } = &*self.0;
        let head = mirror.fetch_branch(origin, branch).and_then(|head| mirror.describe(head));
        head.map_err(|cause| cause.during(format_args!("fetch branch {branch} of {origin}")))
    }

    /// Fetches the branch and the proposal, and merges them here. The remote is not changed.
    pub fn merge(&self, proposal: &Proposal) -> Result<Merge, Error> {
        let Inner { origin, branch, .. } = &*self.0;
        let what = proposal.commit.as_ref().or(proposal.branch.as_ref()).map_or("", String::as_str);
        let merge = self.0.merge(proposal);
        merge.map_err(|cause| cause.during(format_args!("merge {what} into {branch} of {origin}")))
    }

    /// Whether the mirror holds `commit`.
    pub fn contains(&self, commit: &str) -> bool {
        parse_hash(commit).is_ok_and(|commit| self.0.mirror.contains(commit))
    }

    /// Where the usual Git hosts show `commit` to people. `None` for a local repository.
    pub fn web_page(&self, commit: &str) -> Option<String> {
        Some(self.0.origin.address().server()?.web_page(commit))
    }

    /// What follows `KEY:` on a line of the commit's message.
    pub fn trailer(&self, commit: &str, key: &str) -> Option<String> {
        let message = self.0.mirror.message(parse_hash(commit).ok()?)?;
        let value = message.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    }

    /// The commit whose hash begins with `prefix`, if it is `head` or comes before it.
    pub fn ancestor(&self, head: &str, prefix: &str) -> Result<Commit, Error> {
        let Inner { origin, branch, mirror, .. } = &*self.0;
        let found = parse_hash(head).and_then(|head| mirror.ancestor(head, prefix));
        found.and_then(|found| mirror.describe(found)).map_err(|cause| {
            cause.during(format_args!("find commit {prefix:.40?} on branch {branch} of {origin}"))
        })
    }

    /// The files and links outside submodules whose path is `wanted`. Paths that are not UTF-8
    /// are passed over, since nothing could ask for them by name.
    pub fn find_files(
        &self,
        commit: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>, Error> {
        let found = self.0.snapshot(commit).map(|snapshot| snapshot.find_files(&wanted));
        found.map_err(|cause| cause.during(format_args!("list the files of {}", self.name(commit))))
    }

    /// A file's content, following links inside the repository, or `None` if it is not there.
    pub fn read(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let content = self.0.read(commit, Path::new(path));
        content.map_err(|cause| cause.during(format_args!("read {path} in {}", self.name(commit))))
    }

    /// Stands for a file's content, with no reading of it. `None` if it is not known to be a file.
    pub fn content_id(&self, commit: &str, path: &str) -> Option<[u8; 20]> {
        let entry = self.0.snapshot(commit).ok()?.follow(Path::new(path)).ok()??;
        matches!(entry.kind, Kind::File { .. }).then(|| entry.id.as_bytes().try_into().ok())?
    }

    /// The file that `path` leads to from `directory`: its own path, with no link in it, and its
    /// content. That it is not there is an error.
    pub fn resolve(
        &self,
        commit: &str,
        directory: &str,
        path: &str,
    ) -> Result<(String, Vec<u8>), Error> {
        let path = Path::new(directory).join(path.trim_start_matches('/'));
        self.0.resolve(commit, &path).map_err(|cause| {
            cause.during(format_args!("read {} in {}", path.display(), self.name(commit)))
        })
    }

    /// The paths that differ between two commits, sorted: both sides of a rename, changed modes,
    /// bumped submodules, and every link in `to` that leads to something changed.
    pub fn changed(&self, from: &str, to: &str) -> Result<Vec<String>, Error> {
        let paths =
            self.0.settled(from).and_then(|old| Ok(content::changed(&old, &*self.0.settled(to)?)));
        paths.map_err(|cause| {
            cause.during(format_args!("compare commit {from:.12} with {}", self.name(to)))
        })
    }

    /// Refuses `directory` if it holds, or links to, something that no checkout may contain, such
    /// as a link that leaves the repository.
    ///
    /// This judges the commit, not the network: a submodule that cannot be fetched just now passes
    /// here, and fails [`checkout`](Self::checkout).
    pub fn check(&self, commit: &str, directory: &str) -> Result<(), Error> {
        let reach = self.0.settled(commit).and_then(|all| all.reach(Path::new(directory)));
        reach.map(drop).map_err(|cause| {
            cause.during(format_args!("use {} in {}", name_directory(directory), self.name(commit)))
        })
    }

    /// The whole of `commit` on disk, for the application in `directory` (`""` for the root).
    ///
    /// Whatever cannot be written is left out, and is an error only if `directory` reaches it.
    pub fn checkout(
        &self,
        commit: &str,
        directory: &str,
        access: Access,
    ) -> Result<Checkout, Error> {
        self.lend(commit, directory, |tree| self.0.pool.lend(tree, access))
    }

    /// A private checkout in which `files`, by their [resolved](Self::resolve) paths, have these
    /// contents. They are wiped when it is dropped, with all else that its holder wrote.
    pub fn checkout_rendered(
        &self,
        commit: &str,
        directory: &str,
        files: &BTreeMap<String, String>,
    ) -> Result<Checkout, Error> {
        self.lend(commit, directory, |tree| self.0.rendered.lend(tree, files))
    }

    /// Wipes every rendered checkout, in use or not, and makes no more.
    pub fn close(&self) -> Result<(), Error> {
        self.0.rendered.close()
    }

    fn lend(
        &self,
        commit: &str,
        directory: &str,
        lend: impl Fn(&Tree) -> Outcome<Checkout>,
    ) -> Result<Checkout, Error> {
        self.0.checkout(commit, Path::new(directory), lend).map_err(|cause| {
            let directory = name_directory(directory);
            cause.during(format_args!("check out {directory} in {}", self.name(commit)))
        })
    }

    fn name(&self, commit: &str) -> String {
        format!("commit {commit:.12} of {}", self.0.origin)
    }
}

impl Inner {
    fn open(directory: &Path, remote: Remote) -> Outcome<Self> {
        let Remote { url, branch, credentials } = remote;
        let origin = Origin::new(&url, credentials)?;
        check_branch(&branch)?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
        let root = created.and_then(|()| directory.canonicalize()).map_err(Cause::at(directory))?;
        known_hosts::offer_home(&root.join("home"));
        Ok(Self {
            origin,
            branch,
            mirror: Mirror::open(&root.join("mirror.git"))?,
            submodules: Submodules::new(root.join("submodules")),
            pool: Pool::open(&root.join("checkouts"), false)?,
            rendered: Rendered::open(&root)?,
            snapshots: Mutex::default(),
        })
    }

    fn merge(&self, Proposal { branch, commit }: &Proposal) -> Outcome<Merge> {
        let Self { origin, mirror, .. } = self;
        let base = mirror.fetch_branch(origin, &self.branch)?;
        let fetch = |branch: &String| {
            check_branch(branch).and_then(|()| mirror.fetch_other(origin, branch))
        };
        let head = branch.as_ref().map(fetch).transpose()?;
        let proposed = commit.as_deref().map(parse_hash).transpose()?.or(head).unwrap_or(base);
        if !mirror.contains(proposed) {
            mirror.fetch_commit(origin, proposed, &|| ())?;
        }
        let (before, after) = mirror.merge(base, proposed)?;
        let before = before.map(|commit| commit.to_string());
        Ok(Merge { proposed: proposed.to_string(), before, after: mirror.describe(after)? })
    }

    fn read(&self, commit: &str, path: &Path) -> Outcome<Option<Vec<u8>>> {
        loop {
            let snapshot = self.snapshot(commit)?;
            let Some(entry) = snapshot.follow(path)? else { return Ok(None) };
            match &entry.kind {
                Kind::File { mirror, .. } => {
                    return mirror.small_blob(entry.id, READ_BYTES_MAX).map(Some);
                }
                Kind::Awaited(pin) => pin.wait(Patience::READER)?,
                Kind::Refused(cause) => return Err(cause.clone()),
                _ => fail!("it is a directory"),
            }
        }
    }

    fn resolve(&self, commit: &str, path: &Path) -> Outcome<(String, Vec<u8>)> {
        let Some(content) = self.read(commit, path)? else { fail!("there is no such file") };
        match self.snapshot(commit)?.resolve(path).into_os_string().into_string() {
            Ok(path) => Ok((path, content)),
            Err(_) => fail!("it leads to a path that is not UTF-8"),
        }
    }

    fn checkout(
        &self,
        commit: &str,
        directory: &Path,
        lend: impl Fn(&Tree) -> Outcome<Checkout>,
    ) -> Outcome<Checkout> {
        loop {
            let snapshot = self.settled(commit)?;
            let reach = snapshot.reach(directory)?;
            if let Some(pin) = &reach.awaited {
                pin.wait(Patience::DEPENDANT)?;
                continue;
            }
            let checkout = lend(snapshot.writable())?;
            return match checkout.gaps().iter().find(|gap| reach.touches(&gap.path)) {
                Some(gap) => Err(gap.cause.clone()),
                None => Ok(checkout),
            };
        }
    }

    /// The commit with every submodule that arrives promptly. Each round uncovers a nested level.
    fn settled(&self, commit: &str) -> Outcome<Arc<Snapshot>> {
        loop {
            let snapshot = self.snapshot(commit)?;
            if !content::any_arrives(snapshot.awaited()) {
                return Ok(snapshot);
            }
        }
    }

    /// The commit with the submodules that are already here.
    fn snapshot(&self, commit: &str) -> Outcome<Arc<Snapshot>> {
        let commit = parse_hash(commit)?;
        let known = lock(&self.snapshots).iter().find(|known| known.commit() == commit).cloned();
        let snapshot = match known.filter(|known| known.is_current()) {
            Some(known) => known,
            None => Arc::new(Snapshot::take(&self.mirror, commit, &self.origin, &self.submodules)?),
        };
        let mut snapshots = lock(&self.snapshots);
        snapshots.retain(|other| other.commit() != commit);
        snapshots.push_front(snapshot.clone());
        snapshots.truncate(SNAPSHOTS_MAX);
        Ok(snapshot)
    }
}

fn check_branch(branch: &str) -> Outcome {
    if branch.contains('\0') || !git2::Reference::is_valid_name(&format!("refs/heads/{branch}")) {
        fail!("{branch:?} is not a valid branch name")
    }
    Ok(())
}

fn parse_hash(hash: &str) -> Outcome<Oid> {
    // libgit2 would pad a short hash with zeros.
    match hash.parse() {
        Ok(commit) if hash.len() == 40 => Ok(commit),
        _ => fail!("{hash:?} is not a full commit hash"),
    }
}

fn name_directory(directory: &str) -> String {
    if directory.is_empty() { "the root".into() } else { format!("directory {directory}") }
}
