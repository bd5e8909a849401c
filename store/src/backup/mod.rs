//! A data directory as one tar file.
//!
//! `head` comes first, and tells the format. `log/N` hold the events, each after the hash before
//! it. The other files are as they lie in the directory. `MANIFEST` comes last and has the checksum
//! of each, so a backup that lacks any byte is refused.

mod read;
mod write;

use std::io::{self, Read};
use std::path::Path;

use penstock_engine::Seq;
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

pub use self::read::{check_backup, restore};
pub use self::write::back_up_stopped;

const HEAD: &str = "head";
const EVENTS: &str = "log";
const MANIFEST: &str = "MANIFEST";
/// Takes the manifest's place when the writer has to give up, and says why.
const FAILURE: &str = "FAILURE";

/// What a backup holds.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    pub last_seq: Seq,
    pub bytes: u64,
}

/// Takes the checksum of what is read through it.
struct Summed<R> {
    inner: R,
    sum: Xxh3,
    bytes: u64,
}

impl<R> Summed<R> {
    fn new(inner: R) -> Self {
        Self { inner, sum: Xxh3::new(), bytes: 0 }
    }

    /// The file's line in the manifest.
    fn line(&self, name: &Path) -> String {
        format!("{:032x}  {}\n", self.sum.digest128(), name.display())
    }
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.sum.update(&buffer[..count]);
        self.bytes += count as u64;
        Ok(count)
    }
}
