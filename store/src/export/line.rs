//! One line of an export: its fields, and the checksum that ends it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use penstock_engine::{DeploymentId, Record, Seq, State, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::LogLine;
use crate::codec::{self, HASH_BYTES, Hash};

/// Rises only when an older reader would misread an export. New fields need no new format.
pub(super) const FORMAT: u64 = 1;

const CHECK_KEY: &[u8] = br#","check":""#;
const CLOSE: &[u8] = br#""}"#;

/// As JSON alone: fields with names outlive a change in the state's layout, and bincode does not.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub time: Timestamp,
    pub state: State,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Output {
    pub deployment: DeploymentId,
    #[serde(flatten)]
    pub line: LogLine,
}

/// Exactly one of the three options is set.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Blob {
    pub digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PluginData {
    pub scope: String,
    pub version: u64,
    pub seq: Seq,
    /// In base64.
    pub entries: BTreeMap<String, String>,
}

/// `{seq, time, kind, application, applicationId, deployment, cause, data}`, where `data` holds
/// the event's own fields and `application` is a name.
pub fn event_json(record: &Record, application: Option<&str>) -> Value {
    // serde gives `{"Kind": {fields}}`, or just `"Kind"` for an event with no fields.
    let (kind, data) = match json!(record.event) {
        Value::Object(tagged) => {
            tagged.into_iter().next().map(|(kind, data)| (kind.into(), data)).unwrap_or_default()
        }
        kind => (kind, json!({})),
    };
    let mut event = json!({
        "seq": record.seq,
        "time": record.time,
        "application": application,
        "applicationId": record.application,
        "deployment": record.event.deployment(),
        "cause": record.cause,
    });
    (event["kind"], event["data"]) = (kind, data);
    event
}

/// The checksum of the lines so far.
#[derive(Default)]
pub(super) struct Check(Hash);

impl Check {
    /// Makes a JSON object a line, by giving it its last field.
    pub(super) fn close(&mut self, object: &mut Vec<u8>) {
        object.pop();
        let check = self.advance(object);
        object.extend([CHECK_KEY, check.as_bytes(), CLOSE, b"\n"].concat());
    }

    /// Whether this, without its line ending, is the line that was written next.
    pub(super) fn accepts(&mut self, line: &[u8]) -> bool {
        let parts = line.strip_suffix(CLOSE).and_then(|line| {
            let (rest, check) = line.split_last_chunk::<{ 2 * HASH_BYTES }>()?;
            Some((rest.strip_suffix(CHECK_KEY)?, check))
        });
        parts.is_some_and(|(covered, check)| self.advance(covered).as_bytes() == check)
    }

    fn advance(&mut self, covered: &[u8]) -> String {
        self.0 = codec::hash(&[&self.0, covered].concat());
        hex(self.0)
    }
}

pub(super) fn hex(hash: Hash) -> String {
    format!("{:032x}", u128::from_be_bytes(hash))
}

pub(super) fn to_base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub(super) fn from_base64(text: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(text).map_err(|cause| format!("it holds bad base64 ({cause})"))
}
