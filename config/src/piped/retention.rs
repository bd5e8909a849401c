//! `spec.retention`: how much history the data directory keeps. Unset, it keeps everything.

use std::time::Duration;

use crate::field::Field;
use crate::section::Section;

const UNITS: [(&str, u64); 8] = [
    ("KB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub events: Keep,
    pub stage_logs: Keep,
}

/// The oldest goes when either limit is passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keep {
    pub max_age: Option<Duration>,
    pub max_bytes: Option<u64>,
}

impl Retention {
    pub(super) fn read(retention: &Section) -> Self {
        let keep = |key, fate: &str| {
            retention.get(key).section(|limits| {
                let (age, bytes) = (limits.get("maxAge"), limits.get("maxSize"));
                age.about(&format!("{fate} past this age")).otherwise("keep all");
                bytes
                    .about("The same past this size, such as `500MiB` or `2GB`")
                    .otherwise("keep all");
                Keep { max_age: age.nonzero_duration(), max_bytes: size(&bytes) }
            })
        };
        Self {
            events: keep("events", "Events [move to archives](storage.md#retention)"),
            stage_logs: keep("stageLogs", "The output of finished deployments is deleted"),
        }
    }
}

/// The unit is required: a bare `500`, meant as megabytes, would remove nearly everything.
fn size(field: &Field) -> Option<u64> {
    let text = field.text()?;
    let bytes = UNITS.iter().find_map(|(unit, bytes)| {
        text.strip_suffix(unit)?.trim_end().parse::<u64>().ok()?.checked_mul(*bytes)
    });
    let bytes = bytes.filter(|bytes| *bytes > 0);
    field.insist(bytes, "must be a whole number above zero and a unit, such as 500MiB or 2GB")
}
