//! A real OCI registry, over plain HTTP, that demands a login.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use tempfile::TempDir;

use crate::require;

/// The bcrypt hash of [`OciRegistry::PASSWORD`].
const HASH: &str = "$2b$04$abcdefghijklmnopqrstuu1sIAkF6Jyiz3slJeQfeTKlTzWNmqiDO";

pub struct OciRegistry {
    process: Child,
    address: String,
    directory: TempDir,
}

impl OciRegistry {
    pub const USER: &str = "charts";
    pub const PASSWORD: &str = "chart-pass-4711";

    /// `None` without the `docker-registry` program; see [`require`].
    pub fn start() -> Option<Self> {
        let program = require("docker-registry")?;
        // It cannot be handed a socket, and another test may take the port that was free.
        let registry = (0..5).find_map(|_| {
            let mut registry = Self::spawn(Command::new(&program));
            while registry.process.try_wait().unwrap().is_none() {
                let log = fs::read_to_string(registry.directory.path().join("log")).unwrap();
                if log.contains("listening on") {
                    return Some(registry);
                }
                thread::sleep(Duration::from_millis(20));
            }
            None
        });
        Some(registry.expect("docker-registry ends as it starts"))
    }

    fn spawn(mut command: Command) -> Self {
        let directory = TempDir::new().unwrap();
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr();
        let address = free.unwrap().to_string();
        let settings = format!(
            "{{version: 0.1, http: {{addr: '{address}'}}, storage: {{filesystem: {{rootdirectory: \
             data}}}}, auth: {{htpasswd: {{realm: rig, path: logins}}}}}}"
        );
        fs::write(directory.path().join("settings.yml"), settings).unwrap();
        fs::write(directory.path().join("logins"), format!("{}:{HASH}\n", Self::USER)).unwrap();
        let log = fs::File::create(directory.path().join("log")).unwrap();
        command.args(["serve", "settings.yml"]).current_dir(directory.path());
        // Version 3 would otherwise send traces to a collector.
        command.env("OTEL_TRACES_EXPORTER", "none").stdin(Stdio::null());
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { process, address, directory }
    }

    /// As `HOST:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }
}

impl Drop for OciRegistry {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
