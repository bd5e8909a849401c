//! Writing an export, a line at a time.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use penstock_engine::{ApplicationId, Event, State, Timestamp};
use serde::Serialize;
use serde_json::json;

use super::line::{self, Check, FORMAT, event_json, hex, to_base64};
use super::{Header, Item};
use crate::{Error, PluginVersion, Stored};

pub struct Writer<W> {
    out: W,
    path: PathBuf,
    check: Check,
    names: HashMap<ApplicationId, String>,
    events: u64,
}

#[derive(Serialize)]
struct Typed<'a, T> {
    r#type: &'a str,
    #[serde(flatten)]
    fields: T,
}

impl<W: Write> Writer<W> {
    /// `state` is the one before the header's first event. `path` is only for errors to name.
    pub fn begin(
        out: W,
        path: &Path,
        header: &Header,
        state: &State,
        time: Timestamp,
    ) -> Result<Self, Error> {
        let names = state.applications.iter().map(|(id, known)| (*id, known.name.clone()));
        let (path, names) = (path.to_owned(), names.collect());
        let mut writer = Self { out, path, check: Check::default(), names, events: 0 };

        let mut fields = json!(header);
        fields["format"] = FORMAT.into();
        fields["penstock"] = env!("CARGO_PKG_VERSION").into();
        fields["partial"] = header.only.is_some().into();
        writer.line("header", fields)?;

        writer.line("state", line::Start { time, state: state.clone() })?;
        Ok(writer)
    }

    pub fn write(&mut self, item: &Item) -> Result<(), Error> {
        match item {
            Item::Event(stored) => self.event(stored),
            Item::Output(deployment, line) => {
                self.line("output", line::Output { deployment: *deployment, line: line.clone() })
            }
            Item::Blob(digest, content) => {
                let mut blob = line::Blob { digest: digest.clone(), ..Default::default() };
                match content.as_deref().map(|bytes| (bytes, str::from_utf8(bytes))) {
                    Ok((_, Ok(text))) => blob.text = Some(text.to_owned()),
                    Ok((bytes, Err(_))) => blob.base64 = Some(to_base64(bytes)),
                    Err(why) => blob.missing = Some(why.clone()),
                }
                self.line("blob", blob)
            }
            Item::PluginData(PluginVersion { scope, number, seq, entries }) => {
                let entries = entries.iter().map(|(key, value)| (key.clone(), to_base64(value)));
                let (scope, entries) = (scope.clone(), entries.collect());
                let data = line::PluginData { scope, version: *number, seq: *seq, entries };
                self.line("pluginData", data)
            }
        }
    }

    /// Without this the export reads as cut short.
    pub fn finish(mut self) -> Result<(), Error> {
        self.line("end", json!({ "events": self.events }))?;
        self.out.flush().map_err(|cause| Error::export(&self.path, "write", cause))
    }

    fn event(&mut self, stored: &Stored) -> Result<(), Error> {
        let record = &stored.record;
        if let (Some(id), Event::ApplicationDeclared { name, .. }) =
            (record.application, &record.event)
        {
            self.names.insert(id, name.clone());
        }
        let name = record.application.and_then(|id| self.names.get(&id));
        let mut fields = event_json(record, name.map(String::as_str));
        fields["hash"] = hex(stored.hash()).into();
        fields["stored"] = to_base64(stored.bytes()).into();
        self.events += 1;
        self.line("event", fields)
    }

    fn line(&mut self, r#type: &str, fields: impl Serialize) -> Result<(), Error> {
        let mut line = serde_json::to_vec(&Typed { r#type, fields }).expect("every key is text");
        self.check.close(&mut line);
        self.out.write_all(&line).map_err(|cause| Error::export(&self.path, "write", cause))
    }
}
