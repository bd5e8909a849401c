//! Replay's answers, on logs that the engine decided and the store wrote.

mod archives;
mod explain;
mod export;
mod reading;
mod support;
mod verify;
