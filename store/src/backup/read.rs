//! Checking a backup, and making a data directory of it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path};

use super::{Backup, EVENTS, FAILURE, HEAD, MANIFEST, Summed};
use crate::error::{Doing, Error};
use crate::fresh::{BESIDE, Fresh, OTHERS};
use crate::log::{self, Builder, Chained};

/// For what is read into memory: above a chunk that ends in the largest event, and the manifest of
/// a million files.
const ENTRY_BYTES_MAX: u64 = 256 << 20;

/// Reads a backup through, and holds every file to its checksum.
pub fn check_backup(path: &Path) -> Result<Backup, Error> {
    read(path, |_, _| Ok(()))
}

/// Fills an empty data directory from a backup, and replays the result to prove it.
pub fn restore(path: &Path, data_dir: &Path) -> Result<Backup, Error> {
    check_backup(path)?;
    Fresh::fill(data_dir, |fresh| {
        let mut builder = Builder::new(data_dir)?;
        let backup = read(path, |name, contents| {
            if !name.starts_with(EVENTS) {
                return fresh.add(name, contents);
            }
            let chunk = slurp(path, contents)?;
            let mut rest = &chunk[..];
            while !rest.is_empty() {
                let event = Chained::open(rest);
                let event = event.ok_or_else(|| bad(path, "an event fails its hash"))?;
                builder.push(event)?;
                rest = &rest[event.bytes.len()..];
            }
            Ok(())
        })?;
        let (history, state) = builder.finish()?;
        history.take_snapshots(&state)?;
        Ok(backup)
    })
}

fn read(
    path: &Path,
    mut visit: impl FnMut(&Path, &mut dyn Read) -> Result<(), Error>,
) -> Result<Backup, Error> {
    let file = File::open(path).doing("read", path)?;
    let bytes = file.metadata().doing("read", path)?.len();
    let unreadable =
        |cause: io::Error| bad(path, format!("it cannot be read as tar ({cause:.80})"));
    let (mut tar, mut seen) = (tar::Archive::new(BufReader::new(file)), String::new());
    let mut last_seq = None;
    for entry in tar.entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.path().map_err(unreadable)?.into_owned();
        let mut contents = Summed::new(entry);
        match (name.to_str(), last_seq) {
            (Some(FAILURE), _) => {
                let cause = String::from_utf8_lossy(&slurp(path, &mut contents)?).into_owned();
                return Err(Error::BackupFailed { cause });
            }
            (Some(HEAD), None) => {
                let head = slurp(path, &mut contents)?;
                let seq = log::seq_in_head(&head, path)?;
                last_seq = Some(seq.ok_or_else(|| bad(path, "its head is unreadable"))?);
                visit(&name, &mut &head[..])?;
            }
            (_, None) => break,
            (Some(MANIFEST), Some(last_seq)) => {
                compare(path, &slurp(path, &mut contents)?, &seen)?;
                return Ok(Backup { last_seq, bytes });
            }
            _ if is_ours(&name) => visit(&name, &mut contents)?,
            _ => return Err(bad(path, format!("{name:?} has no place in a data directory"))),
        }
        io::copy(&mut contents, &mut io::sink()).map_err(unreadable)?;
        seen += &contents.line(&name);
    }
    Err(bad(path, last_seq.map_or("it is not a Penstock backup", |_| "it is cut short")))
}

fn compare(path: &Path, manifest: &[u8], seen: &str) -> Result<(), Error> {
    let manifest = String::from_utf8_lossy(manifest);
    if manifest == seen {
        return Ok(());
    }
    let differing = seen.lines().zip(manifest.lines()).find(|(seen, listed)| seen != listed);
    let name = differing.and_then(|(seen, _)| seen.split_once("  ")).map(|(_, name)| name);
    Err(bad(path, format!("{} does not match its checksum", name.unwrap_or(MANIFEST))))
}

/// Only regular files are ever made, so a path of plain names cannot lead outside.
fn is_ours(name: &Path) -> bool {
    name.components().all(|step| matches!(step, Component::Normal(_)))
        && BESIDE.iter().chain(&OTHERS).any(|known| name.starts_with(known))
}

fn slurp(path: &Path, contents: &mut dyn Read) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    contents.take(ENTRY_BYTES_MAX).read_to_end(&mut bytes).doing("read", path)?;
    Ok(bytes)
}

fn bad(path: &Path, problem: impl Into<String>) -> Error {
    Error::BadBackup { path: path.to_owned(), problem: problem.into() }
}
