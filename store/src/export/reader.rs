//! Reading an export. Whatever is not as it was written is an error that names its line.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use penstock_engine::{Seq, State, Timestamp};
use serde::Deserialize;

use super::line::{self, Check, FORMAT, from_base64};
use super::{Header, Item};
use crate::codec::Hash;
use crate::{Error, PluginVersion, Stored};

/// So that a file of another kind is turned down without being read.
const HEADER_BYTES_MAX: u64 = 64 << 10;

/// Well above the largest state, event or blob.
const LINE_BYTES_MAX: u64 = 512 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Gives an export's items in order. An error is the final one.
pub struct Reader {
    pub header: Header,
    /// The state before the first event, and when that was reached.
    pub state: State,
    pub time: Timestamp,
    lines: Lines,
    /// The last event's number, and its hash once one has been read.
    tip: (Seq, Option<Hash>),
    done: bool,
}

struct Lines {
    file: BufReader<File>,
    path: PathBuf,
    number: u64,
    line: Vec<u8>,
    check: Check,
}

/// What is needed of most lines. The rest of an event's is there for people.
#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(borrow, default)]
    stored: Cow<'a, str>,
    format: Option<u64>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (header, mut lines) = Lines::open(path)?;
        let line::Start { time, state } = lines.take(|line| parse(line))?;
        if state.seq.checked_add(1) != Some(header.first_seq) {
            return Err(lines.fault("this is not the state before its first event"));
        }
        Ok(Self { tip: (state.seq, None), header, state, time, lines, done: false })
    }

    /// Reads no further than the first line.
    pub fn header(path: &Path) -> Result<Header, Error> {
        Ok(Lines::open(path)?.0)
    }

    fn read(&mut self) -> Result<Option<Item>, Error> {
        let item = self.lines.take(item)?;
        match &item {
            Some(Item::Event(stored)) => self.follow(stored),
            Some(_) => Ok(()),
            None if self.header.only.is_none() && self.tip.0 != self.header.last_seq => {
                Err(format!("event {} is missing", self.tip.0 + 1))
            }
            None => return self.lines.close().map(|()| None),
        }
        .map_err(|problem| self.lines.fault(problem))?;
        Ok(item)
    }

    fn follow(&mut self, stored: &Stored) -> Result<(), String> {
        let ((before, hash), seq) = (self.tip, stored.record.seq);
        self.tip = (seq, Some(stored.hash()));
        if seq <= before || seq > self.header.last_seq {
            Err(format!("event {seq} is out of place"))
        } else if seq > before + 1 && self.header.only.is_none() {
            Err(format!("event {} is missing", before + 1))
        } else if seq == before + 1 && hash.is_some_and(|hash| hash != stored.previous()) {
            Err(format!("event {seq} is not chained to the one before"))
        } else {
            Ok(())
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Item, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.done { None } else { self.read().transpose() };
        self.done = !matches!(next, Some(Ok(_)));
        next
    }
}

/// `None` at the last line.
fn item(line: &[u8]) -> Result<Option<Item>, String> {
    let Outline { r#type, stored, .. } = parse(line)?;
    Ok(Some(match &*r#type {
        "event" => Item::Event(Stored::open(from_base64(&stored)?)?),
        "output" => {
            let line::Output { deployment, line } = parse(line)?;
            Item::Output(deployment, line)
        }
        "blob" => match parse(line)? {
            line::Blob { digest, text: Some(text), .. } => Item::Blob(digest, Ok(text.into())),
            line::Blob { digest, base64: Some(text), .. } => {
                Item::Blob(digest, Ok(from_base64(&text)?))
            }
            line::Blob { digest, missing, .. } => {
                Item::Blob(digest, Err(missing.unwrap_or_default()))
            }
        },
        "pluginData" => {
            let line::PluginData { scope, version, seq, entries } = parse(line)?;
            let entries = entries.into_iter().map(|(key, value)| Ok((key, from_base64(&value)?)));
            let entries = entries.collect::<Result<_, String>>()?;
            Item::PluginData(PluginVersion { scope, number: version, seq, entries })
        }
        "end" => return Ok(None),
        other => return Err(format!("this version of Penstock knows no line of type {other:?}")),
    }))
}

fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(line).map_err(|cause| format!("it is malformed ({cause})"))
}

impl Lines {
    fn open(path: &Path) -> Result<(Header, Self), Error> {
        let file = File::open(path).map_err(|cause| Error::export(path, "read", cause))?;
        let (file, path) = (BufReader::with_capacity(64 << 10, file), path.to_owned());
        let mut lines = Self { file, path, number: 0, line: Vec::new(), check: Check::default() };
        lines.advance(HEADER_BYTES_MAX)?;
        let line = lines.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&lines.line).trim_ascii_end();
        // The format comes before the checksum, which a newer one may compute differently.
        let header = match parse(line)
            .map(|first: Outline| (first.r#type == "header", first.format))
        {
            Ok((true, Some(FORMAT))) if lines.check.accepts(line) => parse(line),
            Ok((true, Some(FORMAT))) => Err(EDITED.to_owned()),
            Ok((true, Some(found @ 2..))) => Err(format!(
                "it is in export format {found}, and this version of Penstock reads up to format \
                 {FORMAT}; run the version that wrote it, or a later one"
            )),
            _ => Err("this is not the header that `penstock replay export` writes".to_owned()),
        };
        Ok((header.map_err(|problem| lines.fault(problem))?, lines))
    }

    /// Checks the next line, and has `read` make something of it.
    fn take<T>(&mut self, read: impl FnOnce(&[u8]) -> Result<T, String>) -> Result<T, Error> {
        self.advance(LINE_BYTES_MAX)?;
        let line = self.line.trim_ascii_end();
        match (self.check.accepts(line), self.line.ends_with(b"\n")) {
            (true, _) => read(line),
            (false, true) => Err(EDITED.to_owned()),
            (false, false) => Err("the export is cut short here; copy or export it again".into()),
        }
        .map_err(|problem| self.fault(problem))
    }

    /// Blank lines may follow the last.
    fn close(&mut self) -> Result<(), Error> {
        while self.advance(HEADER_BYTES_MAX)? > 0 {
            if !self.line.trim_ascii().is_empty() {
                return Err(self.fault("this comes after the end of the export"));
            }
        }
        Ok(())
    }

    fn advance(&mut self, limit: u64) -> Result<usize, Error> {
        self.line.clear();
        self.number += 1;
        let read = self.file.by_ref().take(limit).read_until(b'\n', &mut self.line);
        read.map_err(|cause| Error::export(&self.path, "read", cause))
    }

    fn fault(&self, problem: impl Into<String>) -> Error {
        Error::BadExport { path: self.path.clone(), line: self.number, problem: problem.into() }
    }
}

const EDITED: &str =
    "it fails its checksum: this line was edited, or lines before it were removed or moved";
