//! A stretch of the log as one self-contained JSON Lines file. `docs/replay.md` has the format.
//!
//! ```text
//! header | state | event, and what it names | event ... | what is unfinished | end
//! ```
//!
//! An event keeps its bytes as stored, so it verifies against the log's own chain wherever it
//! goes. Each line also ends in a checksum chained to the line before, which covers what is there
//! for people to read. Writing and reading both hold one line at a time.

mod items;
mod line;
mod reader;
mod writer;

use std::io::{BufWriter, Write};
use std::path::Path;

use penstock_engine::{DeploymentId, Seq, State, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::items::Selection;
pub use self::line::event_json;
pub use self::reader::Reader;
pub use self::writer::Writer;
use crate::error::{Doing, Error};
use crate::{History, LogLine, PluginVersion, Stored, files};

/// What an export covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub first_seq: Seq,
    pub last_seq: Seq,
    /// Set if other applications' events were left out.
    pub only: Option<Only>,
    pub plugin_data: bool,
}

/// What a partial export is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Only {
    pub application: String,
    pub deployment: Option<DeploymentId>,
}

/// What follows the starting state. A blob comes right after the event that names it, and a
/// deployment's output and plugin data after its end, or else after the last event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "items are streamed, and most are events")]
pub enum Item {
    Event(Stored),
    Output(DeploymentId, LogLine),
    /// Its digest, and its bytes or why they could not be had.
    Blob(String, Result<Vec<u8>, String>),
    PluginData(PluginVersion),
}

impl History {
    /// Durably writes the events after `state`, up to `last`, with their stage output and blobs.
    /// `time` is that of the state's last event.
    pub fn export(
        &self,
        path: &Path,
        state: &State,
        time: Timestamp,
        last: Seq,
    ) -> Result<(), Error> {
        let header =
            Header { first_seq: state.seq + 1, last_seq: last, only: None, plugin_data: false };
        to_file(path, |out| {
            let mut writer = Writer::begin(out, path, &header, state, time)?;
            for item in self.items(Selection::from(&header)) {
                writer.write(&item?)?;
            }
            writer.finish()
        })
    }
}

/// Durably makes a private file of what `fill` writes, whole or not at all.
pub fn to_file<T, E: From<Error>>(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<T, E>,
) -> Result<T, E> {
    let directory = files::parent(path);
    let incoming = tempfile::Builder::new().prefix(".export-").tempfile_in(directory);
    let incoming = incoming.map_err(|cause| Error::export(path, "create", cause))?;
    let mut out = BufWriter::new(incoming.as_file());
    let filled = fill(&mut out)?;
    let synced = out.flush().and_then(|()| incoming.as_file().sync_all());
    synced.map_err(|cause| Error::export(path, "write", cause))?;
    drop(out);
    incoming.persist(path).map_err(|failure| failure.error).doing("create", path)?;
    files::sync(directory)?;
    Ok(filled)
}
