//! `spec.retention`: how much history the data directory keeps. Unset, it keeps everything.

use std::time::Duration;

use crate::field::Field;
use crate::problem::Result;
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
    pub(super) fn read(retention: &Section) -> Result<Self> {
        let keep = |key| {
            retention.get(key).section(|limits| {
                let max_age = limits.get("maxAge").nonzero_duration()?;
                Ok(Keep { max_age, max_bytes: size(&limits.get("maxSize"))? })
            })
        };
        Ok(Self { events: keep("events")?, stage_logs: keep("stageLogs")? })
    }
}

/// The unit is required: a bare `500`, meant as megabytes, would remove nearly everything.
fn size(field: &Field) -> Result<Option<u64>> {
    let Some(text) = field.text()? else { return Ok(None) };
    let bytes = UNITS.iter().find_map(|(unit, bytes)| {
        text.strip_suffix(unit)?.trim_end().parse::<u64>().ok()?.checked_mul(*bytes)
    });
    bytes.filter(|bytes| *bytes > 0).map(Some).ok_or_else(|| {
        field.problem("must be a whole number above zero and a unit, such as 500MiB or 2GB")
    })
}
