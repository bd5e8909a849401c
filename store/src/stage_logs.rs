//! What stages print: a JSON Lines file for each deployment.
//!
//! Output is not history. It is synced only on request, so a crash may tear a line; readers pass
//! over that one and lose nothing else.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use penstock_engine::{DeploymentId, StageId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::error::{Doing, Error};
use crate::files;

/// A longer text is stored as several lines, so that no line can make a page unbounded.
const TEXT_BYTES_MAX: usize = 64 << 10;

/// A page ends with the line that takes it to this size.
const PAGE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct StageLogs {
    directory: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogLine {
    pub stage: StageId,
    pub attempt: u32,
    pub time: Timestamp,
    pub severity: Severity,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Info,
    Success,
    Error,
}

impl StageLogs {
    /// For reading alone: it creates nothing.
    pub(crate) fn at(data_dir: &Path) -> Self {
        Self { directory: data_dir.join("stage-logs") }
    }

    pub(crate) fn open(data_dir: &Path) -> Result<Self, Error> {
        let directory = data_dir.join("stage-logs");
        files::create_directory(&directory)?;
        Ok(Self { directory })
    }

    /// Writes the lines, without syncing them.
    pub fn append(&self, deployment: DeploymentId, lines: &[LogLine]) -> Result<(), Error> {
        if lines.is_empty() {
            return Ok(());
        }
        let path = self.path(deployment);
        append_to(&path, lines).doing("append to", &path)
    }

    /// Makes every line appended so far durable.
    pub fn sync(&self, deployment: DeploymentId) -> Result<(), Error> {
        let path = self.path(deployment);
        let Some(file) = files::if_present(File::open(&path)).doing("sync", &path)? else {
            return Ok(());
        };
        file.sync_data().doing("sync", &path)?;
        files::sync(&self.directory)
    }

    /// A page of lines, and the cursor of the next page. The first cursor is 0. An empty page means
    /// that there is no more for now.
    pub fn read(
        &self,
        deployment: DeploymentId,
        cursor: u64,
    ) -> Result<(Vec<LogLine>, u64), Error> {
        let path = self.path(deployment);
        let page = files::if_present(read_from(&path, cursor)).doing("read", &path)?;
        Ok(page.unwrap_or((Vec::new(), cursor)))
    }

    fn path(&self, deployment: DeploymentId) -> PathBuf {
        self.directory.join(format!("{deployment}.jsonl"))
    }
}

/// One write in append mode, so that two threads' lines never mix.
fn append_to(path: &Path, lines: &[LogLine]) -> io::Result<()> {
    let mut file = files::private().append(true).open(path)?;
    let mut bytes = Vec::new();
    if ends_in_mid_line(&file)? {
        bytes.push(b'\n');
    }
    for line in lines {
        for text in pieces(&line.text) {
            serde_json::to_writer(&mut bytes, &LogLine { text: text.to_owned(), ..*line })?;
            bytes.push(b'\n');
        }
    }
    file.write_all(&bytes)
}

fn ends_in_mid_line(file: &File) -> io::Result<bool> {
    let Some(end) = file.metadata()?.len().checked_sub(1) else { return Ok(false) };
    let mut last = [0];
    file.read_exact_at(&mut last, end)?;
    Ok(last != *b"\n")
}

/// Always at least one piece: an empty line is output too.
fn pieces(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while text.len() > TEXT_BYTES_MAX {
        let (piece, rest) = text.split_at(text.floor_char_boundary(TEXT_BYTES_MAX));
        pieces.push(piece);
        text = rest;
    }
    pieces.push(text);
    pieces
}

fn read_from(path: &Path, mut cursor: u64) -> io::Result<(Vec<LogLine>, u64)> {
    let mut file = File::open(path)?;
    if cursor >= file.metadata()?.len() {
        return Ok((Vec::new(), cursor));
    }
    file.seek(SeekFrom::Start(cursor))?;
    let mut reader = BufReader::new(file);
    let (mut page, mut page_bytes, mut raw) = (Vec::new(), 0, Vec::new());
    while page_bytes < PAGE_BYTES {
        raw.clear();
        reader.read_until(b'\n', &mut raw)?;
        // The rest of an unfinished line may be on its way, so the cursor stays before it.
        if !raw.ends_with(b"\n") {
            break;
        }
        cursor += raw.len() as u64;
        if let Ok(line) = serde_json::from_slice(&raw) {
            page.push(line);
            page_bytes += raw.len();
        }
    }
    Ok((page, cursor))
}
