//! Reading a log: what each event says, and the state after any of them. Nothing here acts.
//!
//! ```
//! use penstock_engine::{Command, Timestamp, decide};
//! use penstock_store::{Log, Store};
//!
//! let data_dir = tempfile::tempdir()?;
//! let Store { state, mut log, history, .. } = Store::open(data_dir.path())?;
//! let start = Command::StartDaemon { version: "0.1.0".into(), repositories: vec![] };
//! log.append(&decide(&state, start, Timestamp::from_millis(0))?)?;
//!
//! for record in history.records(1) {
//!     assert_eq!(penstock_replay::describe(&record?), "Penstock 0.1.0 started");
//! }
//! assert_eq!(penstock_replay::state_at(&history, None)?.to_json()["seq"], 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod describe;
mod event;
mod moment;

pub use describe::describe;
pub use event::event_json;
pub use moment::{Moment, state_at};
pub use penstock_store::Error;
