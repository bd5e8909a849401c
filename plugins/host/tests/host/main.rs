//! The host plugin, as a real process deploying real files.

mod deploy;
mod drift;
mod health;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use penstock_test_host::protocol::common::DeploymentSource;
use penstock_test_host::protocol::model::ApplicationSyncStatus;
use penstock_test_host::{Execution, Launch, Plugin, StageCall, Value, json, source};
use tempfile::TempDir;

struct Rig {
    plugin: Plugin,
    directory: TempDir,
}

impl Rig {
    async fn new() -> Self {
        Self::with(&["www"], |launch| launch).await
    }

    /// Each target's root is the directory of its name.
    async fn with(targets: &[&str], adjust: impl FnOnce(Launch) -> Launch) -> Self {
        let directory = TempDir::new().unwrap();
        let mut launch = Launch::new(env!("CARGO_BIN_EXE_penstock-plugin-host"));
        for name in targets {
            launch = launch.target(name, json!({"root": directory.path().join(name)}));
        }
        Self { plugin: adjust(launch).start().await, directory }
    }

    /// Checks out the commit `hash(number)`, whose `index.html` holds that number.
    fn commit(&self, number: u8, input: Value) -> DeploymentSource {
        let checkout = self.path(&format!("git/{number}/shop"));
        write(checkout.join("app.pipecd.yaml"), "");
        write(checkout.join("index.html"), &format!("{number}\n"));
        write(checkout.join("bin/run"), "true\n");
        chmod(checkout.join("bin/run"), 0o755);
        source(&checkout, &hash(number), json!({"input": input}))
    }

    fn run(
        &self,
        stage: &str,
        target: &DeploymentSource,
        running: Option<&DeploymentSource>,
    ) -> Execution {
        let (target, running) = (target.clone(), running.cloned());
        self.plugin.execute(StageCall { target, running, ..StageCall::new(stage, Value::Null) })
    }

    async fn sync(&self, target: &DeploymentSource) {
        self.run("HOST_SYNC", target, None).succeeds().await;
    }

    /// The short reason, if there is drift.
    async fn drift(&self, source: &DeploymentSource) -> Option<String> {
        let state = self.plugin.detect(source).await.unwrap();
        (state.status() != ApplicationSyncStatus::Synced).then_some(state.short_reason)
    }

    fn path(&self, path: &str) -> PathBuf {
        self.directory.path().join(path)
    }

    fn live(&self, path: &str) -> PathBuf {
        self.path("www/shop/current").join(path)
    }

    fn release(&self, number: u8) -> PathBuf {
        self.path("www/shop/releases").join(hash(number))
    }
}

fn hash(number: u8) -> String {
    format!("{number:040}")
}

fn write(path: impl AsRef<Path>, text: &str) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn list(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
