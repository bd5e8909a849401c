//! The plugins: which there are, their processes, and both directions of their protocol.

mod callbacks;
mod instance;
pub mod keeper;
mod launch;
mod manager;
mod nudges;
mod people;
mod plugin;
mod tools;
pub(crate) mod wire;

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use penstock_config::PluginLocation;

pub(crate) use self::instance::{CallError, Instance, optional};
pub(crate) use self::manager::PluginManager;
pub use self::plugin::PluginStatus;
pub(crate) use self::plugin::{Lane, Plugin};
pub(crate) use self::tools::Tools;
use crate::{Settings, StartError};

/// In the data directory.
const DIRECTORY: &str = "plugins";

/// A plugin that is part of the binary.
#[derive(Clone, Copy)]
pub struct Builtin {
    pub name: &'static str,
    pub stages: &'static [&'static str],
    /// It needs no deploy target, so it can start on first use with no configuration.
    pub on_demand: bool,
    /// It deploys the applications that name no plugin, pipeline or target.
    pub default: bool,
    pub main: fn(Vec<std::ffi::OsString>) -> std::process::ExitCode,
}

pub(crate) struct Plugins {
    /// In the Piped file's order, then the built-ins that start on demand.
    list: Vec<Arc<Plugin>>,
    pub(crate) builtins: &'static [Builtin],
    pub(crate) started: Instant,
    program: PathBuf,
    /// Private: it holds the callback sockets.
    directory: PathBuf,
}

impl Plugins {
    pub(crate) fn new(settings: &Settings) -> Result<Self, StartError> {
        let Settings { piped, builtins, program, data_dir, .. } = settings;
        let directory = data_dir.join(DIRECTORY);
        (std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory)).map_err(
            |error| StartError(format!("cannot create {}: {error}", directory.display())),
        )?;

        let mut list = Vec::new();
        for entry in &piped.plugins {
            let builtin = builtin_for(&entry.location, builtins)
                .map_err(|cause| StartError(format!("plugin {}: {cause}", entry.name)))?;
            list.push(Plugin::new(entry.clone(), builtin, false, &directory));
        }
        for builtin in builtins.iter().filter(|builtin| builtin.on_demand) {
            if piped.plugins.iter().all(|entry| entry.name != builtin.name) {
                let entry = penstock_config::Plugin::builtin(builtin.name);
                list.push(Plugin::new(entry, Some(builtin), true, &directory));
            }
        }
        Ok(Self { list, builtins, started: Instant::now(), program: program.clone(), directory })
    }

    /// Refuses a fixed port that a stranger holds. One that the same plugin may still hold from
    /// before a crash comes free by itself.
    pub(crate) fn check_ports(&self) -> Result<(), StartError> {
        for plugin in self.all().filter(|plugin| keeper::left_nothing(&plugin.lock)) {
            if let Some(port) = plugin.settings.port {
                free_port(Some(port))
                    .map_err(|cause| StartError(format!("plugin {}: {cause}", plugin.name())))?;
            }
        }
        Ok(())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Plugin>> {
        self.list.iter()
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Arc<Plugin>, String> {
        self.all()
            .find(|plugin| plugin.name() == name)
            .ok_or_else(|| format!("there is no plugin {name}; add it to the Piped file"))
    }

    /// Waits until no process of any plugin is left, once the daemon is stopping.
    pub(crate) async fn stopped(&self) {
        for plugin in self.all() {
            plugin.stopped().await;
        }
    }
}

fn builtin_for(
    location: &PluginLocation,
    builtins: &'static [Builtin],
) -> Result<Option<&'static Builtin>, String> {
    match location {
        PluginLocation::File(_) => Ok(None),
        PluginLocation::Builtin(name) => {
            builtins.iter().find(|builtin| builtin.name == name).map(Some).ok_or_else(|| {
                let names: Vec<_> = builtins.iter().map(|builtin| builtin.name).collect();
                format!("no plugin named {name} is built in; these are: {}", names.join(", "))
            })
        }
        PluginLocation::Remote(_) => {
            Err("this version does not download plugins; give a path or a file:// url".to_owned())
        }
    }
}

/// The wanted port if nobody listens there, or else any that is free.
fn free_port(wanted: Option<u16>) -> Result<u16, String> {
    let port = wanted.unwrap_or(0);
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .and_then(|listener| Ok(listener.local_addr()?.port()))
        .map_err(|error| format!("cannot use port {port}: {error}"))
}
