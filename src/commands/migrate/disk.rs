//! Replacing a file so that a crash leaves the old one or the new one, and the old one is kept.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use penstock_config::BACKUP_SUFFIX;
use tempfile::NamedTempFile;

/// Gives the backup's path. An earlier backup is never overwritten.
pub(super) fn replace(path: &Path, old: &[u8], new: &[u8]) -> io::Result<PathBuf> {
    // A link stays a link, to the new content.
    let real = path.canonicalize()?;
    let metadata = fs::metadata(&real)?;
    let backup = match latest_backup(path) {
        Some(latest) if fs::read(&latest)? == old => latest,
        _ => {
            let free =
                backups(path).find(|backup| !is_taken(backup)).expect("the names have no end");
            draft(&free, old, &metadata)?.persist_noclobber(&free)?;
            sync_folder(&free)?;
            free
        }
    };
    let replacement = draft(&real, new, &metadata)?;
    if fs::read(&real)? != old {
        return Err(io::Error::other("it changed while it was being migrated; run this again"));
    }
    replacement.persist(&real)?;
    sync_folder(&real)?;
    Ok(backup)
}

pub(super) fn latest_backup(path: &Path) -> Option<PathBuf> {
    backups(path).take_while(|backup| is_taken(backup)).last()
}

fn backups(path: &Path) -> impl Iterator<Item = PathBuf> {
    (1_u64..).map(|number| {
        let mut name = path.as_os_str().to_owned();
        name.push(BACKUP_SUFFIX);
        name.push(if number == 1 { String::new() } else { number.to_string() });
        name.into()
    })
}

fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// With the owner and mode of the original, since a Piped file holds secrets.
fn draft(destination: &Path, bytes: &[u8], like: &Metadata) -> io::Result<NamedTempFile> {
    let mut draft =
        tempfile::Builder::new().prefix(".migrating-").tempfile_in(folder(destination))?;
    draft.write_all(bytes)?;
    // Only root may give a file away; anyone else's copy is their own.
    let _ = fchown(draft.as_file(), Some(like.uid()), Some(like.gid()));
    draft.as_file().set_permissions(like.permissions())?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

fn sync_folder(file: &Path) -> io::Result<()> {
    File::open(folder(file))?.sync_all()
}

fn folder(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
