//! An application's own YAML and JSON files, read by the loader that reads its application file.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use penstock_yaml::{Node, Repeats, Value, is_application_file, read_bounded, steps};
use serde::de::DeserializeOwned;
use walkdir::{DirEntry, WalkDir};

use crate::{Result, decode};

/// Links to directories can multiply a small repository without end. A listing stops here.
const ENTRIES_MAX: usize = 100_000;

/// One document of a YAML or JSON file, however the file was saved. Its size, depth and aliases
/// have the limits that Penstock's own files have.
///
/// ```
/// # fn main() -> penstock_sdk::Result<()> {
/// let file = b"labels: {version: 1.10}\nmode: 0644\nenabled: yes";
/// let mut manifest = penstock_sdk::Manifest::parse("a.yaml", file)?.remove(0);
/// manifest.keep_text("/labels/*");
/// assert_eq!(
///     manifest.decode::<serde_json::Value>()?,
///     serde_json::json!({"labels": {"version": "1.10"}, "mode": 420, "enabled": true}),
/// );
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Manifest {
    file: PathBuf,
    tree: Node,
}

impl Manifest {
    /// The documents in the files and directories that `paths` names below `directory`, in that
    /// order and each file once.
    ///
    /// A directory stands for every `.yaml`, `.yml` and `.json` file in it at any depth, by name,
    /// apart from application files and whatever is hidden. No `paths` at all stands for those
    /// directly in `directory`. A path that is missing, or yields no file, is an error.
    pub fn load(directory: &Path, paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        let mut files =
            if paths.is_empty() { listing(directory, Path::new(""), 1)? } else { Vec::new() };
        for path in paths.iter().map(AsRef::as_ref) {
            ensure!(path.is_relative(), "{} must be relative to the application", path.display());
            let path: PathBuf =
                path.components().filter(|part| *part != Component::CurDir).collect();
            if directory.join(&path).is_dir() {
                let found = listing(directory, &path, usize::MAX)?;
                ensure!(
                    !found.is_empty(),
                    "{}/ holds no .yaml, .yml or .json file",
                    path.display()
                );
                files.extend(found);
            } else {
                files.push(path);
            }
        }
        let (mut manifests, mut seen) = (Vec::new(), HashSet::new());
        for file in files.iter().filter(|file| seen.insert(*file)) {
            let bytes = read_bounded(&directory.join(file))
                .with_context(|| format!("cannot read {}", file.display()))?;
            manifests.extend(Self::parse(file, &bytes)?);
        }
        Ok(manifests)
    }

    /// The documents in `bytes`, without the empty ones. `file` is for messages.
    pub fn parse(file: impl AsRef<Path>, bytes: &[u8]) -> Result<Vec<Self>> {
        Self::parse_with(file.as_ref(), bytes, Repeats::Refuse)
    }

    /// As [`parse`](Self::parse), but the last of a repeated key wins. That is for files that the
    /// user cannot correct, such as a tool's output.
    pub fn parse_leniently(file: impl AsRef<Path>, bytes: &[u8]) -> Result<Vec<Self>> {
        Self::parse_with(file.as_ref(), bytes, Repeats::KeepLast)
    }

    fn parse_with(file: &Path, bytes: &[u8], repeats: Repeats) -> Result<Vec<Self>> {
        let documents =
            penstock_yaml::load_with(bytes, repeats).into_iter().map(|tree| match tree {
                Ok(tree) => Ok(Self { file: file.to_owned(), tree }),
                Err(flaw) => Err(anyhow!("{}:{}: {}", file.display(), flaw.line, flaw.message)),
            });
        documents.collect()
    }

    /// The file that it is in, from the directory that was given.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The line that it starts on, from 1.
    pub fn line(&self) -> usize {
        self.tree.line
    }

    /// Makes text, as written, of the scalars at a JSON pointer in which `*` is any key or index.
    /// That is for decoding into a type that does not itself say where text is meant.
    pub fn keep_text(&mut self, pointer: &str) {
        keep_text(&mut self.tree, &steps(pointer));
    }

    /// Decodes it as settings are decoded. Where `T` asks for a string it gets the text as written;
    /// elsewhere `yes` is true and `0644` is 420, as in Kubernetes. An error has the file and line.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        decode::traced(&self.tree, &decode::Ignored::default()).map_err(|error| {
            let steps = error.path().iter().map(|step| match step {
                serde_path_to_error::Segment::Seq { index } => index.to_string(),
                key => key.to_string(),
            });
            let (line, _) = self.tree.locate(&steps.collect::<Vec<_>>());
            anyhow!("{}:{line}: {error}", self.file.display())
        })
    }
}

/// The contents may be secret.
impl std::fmt::Debug for Manifest {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.file.display(), self.line())
    }
}

/// Whether this is the copy of an application file that a migration kept. Deploy none of these.
pub fn is_migration_backup(path: &Path) -> bool {
    path.to_str().is_some_and(penstock_yaml::is_backup_file)
}

fn listing(directory: &Path, below: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let root = directory.join(below);
    let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(&root).min_depth(1).max_depth(depth).follow_links(true);
    let mut files = Vec::new();
    for (count, entry) in walk.sort_by_file_name().into_iter().filter_entry(is_shown).enumerate() {
        ensure!(count < ENTRIES_MAX, "{}/ has more than {ENTRIES_MAX} files", below.display());
        let entry = entry.with_context(|| format!("cannot list {}/", below.display()))?;
        let ending = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        if entry.file_type().is_file()
            && ["yaml", "yml", "json"].iter().any(|own| ending == *own)
            && !is_application_file(&entry.file_name().to_string_lossy())
        {
            files.push(below.join(entry.path().strip_prefix(&root)?));
        }
    }
    Ok(files)
}

fn keep_text(node: &mut Node, steps: &[String]) {
    let is_null = node.is_null();
    match (&mut node.value, steps.split_first()) {
        (Value::Scalar(scalar), None) => scalar.plain &= is_null,
        (Value::List(items), Some((step, rest))) => (items.iter_mut().enumerate())
            .filter(|(index, _)| step == "*" || *step == index.to_string())
            .for_each(|(_, item)| keep_text(item, rest)),
        (Value::Map(entries), Some((step, rest))) => (entries.iter_mut())
            .filter(|entry| step == "*" || *step == entry.key)
            .for_each(|entry| keep_text(&mut entry.node, rest)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(directory: &Path, paths: &[&str]) -> Result<String> {
        let manifests = Manifest::load(directory, paths)?;
        let name = |found: &Manifest| found.decode::<serde_json::Value>().unwrap()["n"].to_string();
        Ok(manifests.iter().map(name).collect())
    }

    #[test]
    fn a_directory_stands_for_the_manifests_below_it_however_they_were_saved() {
        let folder = tempfile::tempdir().unwrap();
        let utf16: Vec<u8> = "\u{FEFF}n: 3\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (file, bytes) in [
            ("top.yaml", &b"n: 0"[..]),
            ("k8s/a é.yml", b"---\n---\nn: 1\n---\n{x: &a {n: 2}, <<: *a}\n"),
            ("k8s/b/c.YAML", &utf16),
            ("k8s/d.json", br#"{"n": 4}"#),
            ("k8s/app.pipecd.yaml", b"n: 9"),
            ("k8s/app.pipecd.yaml.old", b"n: 9"),
            ("k8s/.hidden/e.yaml", b"n: 9"),
            ("empty/README.md", b""),
            ("bad/f.yaml", b"a: 1\na: 2"),
        ] {
            let path = folder.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        assert_eq!(names(folder.path(), &[]).unwrap(), "0");
        assert_eq!(names(folder.path(), &["./k8s/d.json", "k8s/", "top.yaml"]).unwrap(), "41230");
        for (path, cause) in [
            ("empty", "holds no"),
            ("absent.yaml", "cannot read absent.yaml"),
            ("bad", "bad/f.yaml:2: `a` is already set"),
            ("/k8s", "must be relative"),
        ] {
            let error = names(folder.path(), &[path]).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
