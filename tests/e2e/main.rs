//! The real `penstock` binary, with real Git, plugins and signals. Start from [`harness::World`].

mod harness;

mod chaos;
mod demo;
mod files;
mod kubernetes;
mod migrate;
mod preview;
mod replay;
mod smallest;
mod store;
mod validate;
