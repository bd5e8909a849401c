//! Taking a backup while the daemon carries on.
//!
//! The last event is fixed first. Whatever an event names is on the disk before the event is, so
//! the files that are read afterwards hold all that those events need.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use super::{EVENTS, FAILURE, HEAD, MANIFEST, Summed};
use crate::error::{Doing, Error};
use crate::fresh::{self, BESIDE};
use crate::{Cursors, History, codec, cursors, files, lock};

/// Events go out in files of about this size, since tar needs a size beforehand.
const CHUNK_BYTES: usize = 4 << 20;

/// Looks at the Git objects before giving up on a mirror that will not hold still.
const GIT_PASSES_MAX: usize = 20;

/// Backs up a directory that no daemon is using, and changes nothing in it.
pub fn back_up_stopped(data_dir: &Path, out: impl Write) -> Result<(), Error> {
    let _no_daemon = lock::share(data_dir)?;
    History::open_copy(data_dir)?.back_up(out)
}

impl History {
    /// Writes a backup, checking every event on the way. Retention waits meanwhile.
    pub fn back_up(&self, out: impl Write) -> Result<(), Error> {
        let _no_cut = self.hold_retention();
        let (tar, data_dir) = (tar::Builder::new(out), self.data_dir());
        let mut writer = Writer { tar, data_dir, manifest: String::new() };
        let written = writer.contents(self);
        let (name, text) = match &written {
            Ok(()) => (MANIFEST, writer.manifest.clone()),
            Err(error) => (FAILURE, error.to_string()),
        };
        let closed = writer.bytes(name, text.as_bytes()).and_then(|()| {
            writer.tar.into_inner().and_then(|mut out| out.flush()).doing("write", backup())
        });
        written.and(closed)
    }
}

struct Writer<'a, W: Write> {
    tar: tar::Builder<W>,
    data_dir: &'a Path,
    manifest: String,
}

impl<W: Write> Writer<'_, W> {
    fn contents(&mut self, history: &History) -> Result<(), Error> {
        // Before the last event is fixed, so that no cursor is ahead of it.
        let cursors = Cursors::open(self.data_dir).all()?;
        let last = history.last_seq();
        self.bytes(HEAD, &history.head_at(last)?)?;
        self.bytes(cursors::FILE, &codec::to_file(&cursors))?;
        self.file(&self.data_dir.join("base"))?;
        self.events(history, last)?;
        for directory in BESIDE {
            files::walk(&self.data_dir.join(directory))?.iter().try_for_each(|it| self.file(it))?;
        }
        self.git()
    }

    fn events(&mut self, history: &History, last: u64) -> Result<(), Error> {
        let (mut chunk, mut number) = (Vec::new(), 0);
        let mut send = |chunk: &mut Vec<u8>| {
            number += 1;
            self.bytes(&format!("{EVENTS}/{number}"), &std::mem::take(chunk))
        };
        history.each_stored(last, |event| {
            chunk.extend(event.bytes);
            if chunk.len() >= CHUNK_BYTES { send(&mut chunk) } else { Ok(()) }
        })?;
        send(&mut chunk)
    }

    /// Refs go before objects, so that none names what is missing. A mirror may merge its packs
    /// meanwhile, so the objects are listed until there is nothing new.
    fn git(&mut self) -> Result<(), Error> {
        let (mut objects, data_dir) = (BTreeSet::new(), self.data_dir);
        let is_object = |path: &Path| {
            let inside = path.strip_prefix(data_dir).unwrap_or(path);
            inside.iter().skip(2).any(|step| step == "objects")
        };
        for path in fresh::git_files(self.data_dir)?.iter().filter(|path| !is_object(path)) {
            self.file(path)?;
        }
        for _ in 0..GIT_PASSES_MAX {
            let mut new = fresh::git_files(self.data_dir)?;
            new.retain(|path| is_object(path) && objects.insert(path.clone()));
            if new.is_empty() {
                return Ok(());
            }
            new.iter().try_for_each(|path| self.file(path))?;
        }
        let busy = std::io::Error::other("the mirrors keep changing; try again");
        Err(busy).doing("back up", &self.data_dir.join("git"))
    }

    /// As far as it reaches now. One that is gone is no longer needed.
    fn file(&mut self, path: &Path) -> Result<(), Error> {
        let Some(file) = files::if_present(File::open(path)).doing("read", path)? else {
            return Ok(());
        };
        let size = file.metadata().doing("read", path)?.len();
        self.entry(path.strip_prefix(self.data_dir).unwrap_or(path), size, file.take(size))
    }

    fn bytes(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.entry(name.as_ref(), bytes.len() as u64, bytes)
    }

    fn entry(&mut self, name: &Path, size: u64, contents: impl Read) -> Result<(), Error> {
        let (mut header, mut contents) = (tar::Header::new_gnu(), Summed::new(contents));
        header.set_size(size);
        header.set_mode(0o600);
        self.tar.append_data(&mut header, name, &mut contents).doing("write", backup())?;
        self.manifest += &contents.line(name);
        Ok(())
    }
}

/// The writer has no path to name.
fn backup() -> &'static Path {
    Path::new("the backup")
}
