//! An event as JSON, for scripts.

use penstock_engine::Record;
use serde_json::{Value, json};

/// `{seq, time, kind, application, deployment, cause, summary, data}`, where `data` holds the
/// event's own fields. `application` and `deployment` are ids, or null.
pub fn event_json(record: &Record) -> Value {
    // serde gives `{"Kind": {fields}}`, or just `"Kind"` for an event with no fields.
    let (kind, data) = match json!(record.event) {
        Value::Object(tagged) => {
            tagged.into_iter().next().map(|(kind, data)| (kind.into(), data)).unwrap_or_default()
        }
        kind => (kind, json!({})),
    };
    json!({
        "seq": record.seq,
        "time": record.time,
        "kind": kind,
        "application": record.application,
        "deployment": record.event.deployment(),
        "cause": record.cause,
        "summary": crate::describe(record),
        "data": data,
    })
}
