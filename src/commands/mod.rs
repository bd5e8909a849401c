//! One module for each command.

pub(crate) mod app;
pub(crate) mod demo;
pub(crate) mod deployment;
pub(crate) mod migrate;
pub(crate) mod plan_preview;
pub(crate) mod plugin;
pub(crate) mod replay;
pub(crate) mod run;
pub(crate) mod schema;
pub(crate) mod status;
pub(crate) mod store;
pub(crate) mod validate;
