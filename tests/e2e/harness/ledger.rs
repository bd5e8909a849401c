//! What stages really did, as they wrote it down themselves.
//!
//! Any command of a stage can run `$E2E_WORLD/step NAME`. It notes `start NAME`, waits while the
//! test holds that name, and notes `end NAME`. Meanwhile it and its children hold a lock for the
//! application, so an overlap is one that the kernel saw.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{World, wait_for};

const STEP: &str = r#"#!/bin/sh
application=${SR_APPLICATION_NAME:-$PENSTOCK_APPLICATION}
note() { printf '%s\t%s\n' "$application" "$*" >> "$E2E_WORLD/ledger"; }
exec 9>> "$E2E_WORLD/ledger-$application.lock"
flock -n 9 || note OVERLAP "$1"
note start "$1"
echo "step $1"
while [ -e "$E2E_WORLD/held/$1" ]; do sleep 0.05; done
note end "$1"
"#;

impl World {
    pub(super) fn prepare_ledger(&self) {
        self.write("step", STEP);
        fs::set_permissions(self.path("step"), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Closes the gate of this step, for every application.
    pub(crate) fn hold(&self, step: &str) {
        self.write(&format!("held/{step}"), "");
    }

    pub(crate) fn release(&self, step: &str) {
        self.remove(&format!("held/{step}"));
    }

    /// The application's entries, such as `start build`, oldest first.
    pub(crate) fn ledger(&self, application: &str) -> Vec<String> {
        let (all, prefix) = (self.read("ledger"), format!("{application}\t"));
        all.lines().filter_map(|line| line.strip_prefix(&prefix)).map(str::to_owned).collect()
    }

    #[track_caller]
    pub(crate) fn until_ledger(&self, application: &str, entry: &str) {
        self.until_ledger_has(application, entry, 1);
    }

    #[track_caller]
    pub(crate) fn until_ledger_has(&self, application: &str, entry: &str, times: usize) {
        wait_for(&format!("{times} of `{entry}` by {application}"), || {
            let ledger = self.ledger(application);
            let enough = ledger.iter().filter(|line| *line == entry).count() >= times;
            if enough { Ok(()) } else { Err(ledger) }
        });
    }

    pub(super) fn assert_no_overlap(&self) {
        assert!(!self.read("ledger").contains("\tOVERLAP "), "two steps ran at once");
    }
}
