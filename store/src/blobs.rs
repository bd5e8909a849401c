//! Resource listings and diffs, named by their contents. An event holds only the name.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use sha2::{Digest, Sha256};

use crate::error::{Doing, Error};
use crate::files;

const DIGEST_DIGITS: usize = 64;

#[derive(Clone, Debug)]
pub struct Blobs {
    directory: PathBuf,
    /// Held from looking for a blob until it is synced, so one that is found is durable.
    writing: Arc<Mutex<()>>,
}

impl Blobs {
    /// For reading alone: it creates nothing.
    pub(crate) fn at(data_dir: &Path) -> Self {
        Self { directory: data_dir.join("blobs"), writing: Arc::default() }
    }

    pub(crate) fn open(data_dir: &Path) -> Result<Self, Error> {
        let directory = data_dir.join("blobs");
        files::create_directory(&directory)?;
        // The last daemon may have died between naming a blob and syncing that name.
        files::sync(&directory)?;
        Ok(Self { directory, writing: Arc::default() })
    }

    /// Stores the bytes durably and gives their digest. Writes nothing if they are there, intact.
    pub fn put(&self, bytes: &[u8]) -> Result<String, Error> {
        let name = digest(bytes);
        let path = self.directory.join(&name);
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        if !fs::read(&path).is_ok_and(|stored| stored == bytes) {
            files::replace(&path, bytes)?;
        }
        Ok(name)
    }

    /// Any text may be asked for: only a digest ever becomes a path.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        if name.len() != DIGEST_DIGITS || !name.bytes().all(is_digit) {
            return Ok(None);
        }
        let path = self.directory.join(name);
        match files::if_present(fs::read(&path)).doing("read", &path)? {
            Some(bytes) if digest(&bytes) != name => {
                Err(Error::DamagedFile { path, problem: "it does not match its digest".into() })
            }
            found => Ok(found),
        }
    }
}

/// SHA-256, in hex.
pub(crate) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
