//! Plays the host for a real plugin process, over real gRPC. Whatever goes wrong is a panic.

mod callbacks;
mod launch;
mod requests;

use std::time::{Duration, Instant};

pub use callbacks::{Callbacks, Memory};
pub use launch::{Launch, Plugin};
pub use penstock_protocol as protocol;
pub use penstock_protocol::model::StageStatus;
pub use requests::{Execution, StageCall, source};
pub use serde_json::{Value, json};
pub use tonic::Code;

/// The name under which every plugin is launched.
pub const PLUGIN_NAME: &str = "subject";

/// Long enough for a busy machine. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for a condition.
pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Asserts that `text` contains `part`, and shows both if it does not.
#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
