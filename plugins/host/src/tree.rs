//! Lists the files that a release should have and those it has, and compares the two.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use penstock_sdk::{Result, is_migration_backup};
use walkdir::{DirEntry, WalkDir};

use crate::site::cannot;

/// Links to directories can multiply a small repository without end. A listing stops here.
const ENTRIES_MAX: usize = 500_000;

/// What is below a directory, by relative path. A directory comes just before its contents.
pub(crate) type Tree = BTreeMap<PathBuf, Node>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Node {
    Directory,
    File { mode: u32, bytes: u64 },
    Link(PathBuf),
    Special,
}

impl Node {
    fn new(path: &Path, metadata: &Metadata) -> io::Result<Self> {
        Ok(if metadata.is_dir() {
            Self::Directory
        } else if metadata.is_file() {
            Self::File { mode: metadata.permissions().mode() & 0o7777, bytes: metadata.len() }
        } else if metadata.is_symlink() {
            Self::Link(fs::read_link(path)?)
        } else {
            Self::Special
        })
    }
}

/// A path at which a release is not as its source says. It is in one of them, or in both.
pub(crate) struct Difference {
    pub(crate) path: PathBuf,
    pub(crate) wanted: Option<Node>,
    pub(crate) found: Option<Node>,
}

/// What a source deploys: directories, and files with one of the two modes that Git knows. A link
/// stands for what it points to.
pub(crate) fn wanted(source: &Path, application_file: &str) -> Result<Tree> {
    ensure!(source.is_dir(), "the source {} is not a directory", source.display());
    let deployed = |entry: &DirEntry| {
        let name = entry.file_name();
        name != ".git"
            && (entry.depth() > 1 || name != application_file)
            && !is_migration_backup(entry.path())
    };
    let mut tree = Tree::new();
    let walk = WalkDir::new(source).min_depth(1).follow_links(true);
    for entry in walk.into_iter().filter_entry(deployed) {
        let entry = entry.map_err(|error| explain(source, error))?;
        let path = entry.path().strip_prefix(source)?;
        let node = match Node::new(entry.path(), &entry.metadata()?)? {
            Node::Directory => Node::Directory,
            Node::File { mode, bytes } if mode & 0o100 != 0 => Node::File { mode: 0o755, bytes },
            Node::File { bytes, .. } => Node::File { mode: 0o644, bytes },
            _ => bail!("{} in the source is neither a file nor a directory", path.display()),
        };
        tree.insert(path.to_owned(), node);
        ensure!(tree.len() <= ENTRIES_MAX, "the source has more than {ENTRIES_MAX} files");
    }
    Ok(tree)
}

/// Words a failure by the path that the repository's owner knows.
fn explain(source: &Path, error: walkdir::Error) -> anyhow::Error {
    let path = error.path().and_then(|path| path.strip_prefix(source).ok());
    let path = path.unwrap_or(Path::new("a file")).display();
    match error.io_error() {
        None => anyhow::anyhow!("the link {path} leads back to a directory that holds it"),
        Some(cause) => anyhow::anyhow!("cannot read {path} in the source: {cause}"),
    }
}

/// What is in a release, less the `skipped` paths and all below them. Links are not followed.
pub(crate) fn found(release: &Path, skipped: impl Fn(&Path) -> bool) -> Result<Tree> {
    let listed = |entry: &DirEntry| !entry.path().strip_prefix(release).is_ok_and(&skipped);
    let mut tree = Tree::new();
    for entry in WalkDir::new(release).min_depth(1).into_iter().filter_entry(listed) {
        let inspected = entry.map_err(io::Error::from).and_then(|entry| {
            let node = Node::new(entry.path(), &entry.metadata()?)?;
            Ok((entry.into_path(), node))
        });
        match inspected {
            Ok((path, node)) => drop(tree.insert(path.strip_prefix(release)?.to_owned(), node)),
            // A running application's temporary file, gone since its directory was read.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).with_context(|| cannot("list", release)),
        }
        ensure!(
            tree.len() <= ENTRIES_MAX,
            "{} has more than {ENTRIES_MAX} files; list some in input.ignore",
            release.display()
        );
    }
    Ok(tree)
}

/// Compares the listings of two directories, and the contents of files that look alike in them.
pub(crate) fn compare(
    (source, wanted): (&Path, Tree),
    (release, mut found): (&Path, Tree),
) -> Result<Vec<Difference>> {
    let mut differences = Vec::new();
    for (path, wanted) in wanted {
        let found = found.remove(&path);
        let live = release.join(&path);
        let same = found.as_ref() == Some(&wanted)
            && (wanted == Node::Directory
                || same_contents(&source.join(&path), &live)
                    .with_context(|| cannot("compare", &live))?);
        if !same {
            differences.push(Difference { path, wanted: Some(wanted), found });
        }
    }
    let extra = |(path, node)| Difference { path, wanted: None, found: Some(node) };
    differences.extend(found.into_iter().map(extra));
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(differences)
}

fn same_contents(a: &Path, b: &Path) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(File::open(a)?), BufReader::new(File::open(b)?));
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let common = left.len().min(right.len());
        if common == 0 || left[..common] != right[..common] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(common);
        b.consume(common);
    }
}
