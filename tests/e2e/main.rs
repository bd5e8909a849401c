//! The real `penstock` binary, with real Git, plugins and signals. Start from [`harness::World`].

mod command_line;
mod harness;
mod operations;

mod analysis;
mod api;
mod authors;
mod bad_plugins;
mod chaos;
#[cfg(feature = "cloud")]
mod cloudrun;
mod console;
mod control;
mod control_plane;
mod demo;
mod discovery;
mod distribution;
mod drift;
mod durability;
#[cfg(feature = "cloud")]
mod ecs;
mod endings;
mod faults;
mod files;
mod git;
mod go_plugin;
mod interfaces;
mod isolation;
mod kubernetes;
#[cfg(feature = "cloud")]
mod lambda;
mod migrate;
mod mishaps;
mod notifications;
mod plugins;
mod preview;
mod python_plugin;
mod reload;
mod replay;
mod restarts;
#[cfg(feature = "cloud")]
mod secret_stores;
#[cfg(feature = "cloud")]
mod serverless;
mod smallest;
mod sources;
mod starting;
mod store;
mod terraform;
mod triggers;
mod validate;
