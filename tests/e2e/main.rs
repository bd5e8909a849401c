//! The real `penstock` binary, with real Git, plugins and signals. Start from [`harness::World`].

mod harness;

mod chaos;
mod demo;
mod kubernetes;
mod preview;
mod replay;
mod smallest;
mod store;
