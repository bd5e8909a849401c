//! A world's files, and the life of its daemon.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use penstock_rigs::Git;
use tempfile::TempDir;

use super::{App, Signal, Value, json, merge, signal, wait_for};

/// Holds the world's directory, in the environment of everything that the world starts.
pub(super) const MARK: &str = "E2E_WORLD";

pub(crate) struct World {
    /// The repository `site`, at `repo/`.
    pub(crate) git: Git,
    pub(crate) data_dir: PathBuf,
    spec: Value,
    daemon: Option<Child>,
    directory: TempDir,
}

impl World {
    /// Its Piped file has the repository `site`, and the plugin `host` with the target `local`
    /// at `www/`. The repository has no commit yet, and no daemon runs.
    pub(crate) fn new() -> Self {
        let directory = tempfile::Builder::new().prefix("e2e-").tempdir().unwrap();
        let (git, data_dir) =
            (Git::init(directory.path().join("repo")), directory.path().join("data"));
        let mut world = Self { git, data_dir, spec: json!({}), daemon: None, directory };
        world.prepare_ledger();
        let target = json!({"name": "local", "config": {"root": world.path("www")}});
        world.configure(json!({
            "syncInterval": "200ms",
            "repositories": [{"repoId": "site", "remote": world.git.url(), "branch": "main"}],
            "plugins": [{"name": "host", "deployTargets": [target]}],
        }));
        world
    }

    /// Merges `patch` into the Piped file's `spec`, for the next start.
    pub(crate) fn configure(&mut self, patch: Value) -> &mut Self {
        merge(&mut self.spec, patch);
        let file = json!({"apiVersion": "pipecd.dev/v1beta1", "kind": "Piped", "spec": self.spec});
        self.write("piped.yaml", format!("{file:#}"));
        self
    }

    /// Adds an entry to the Piped file's plugins, or merges it into the one of that name.
    pub(crate) fn configure_plugin(&mut self, entry: Value) -> &mut Self {
        let plugins = self.spec["plugins"].as_array_mut().unwrap();
        match plugins.iter_mut().find(|known| known["name"] == entry["name"]) {
            Some(known) => merge(known, entry),
            None => plugins.push(entry),
        }
        self.configure(json!({}))
    }

    pub(crate) fn add_repository(&mut self, id: &str, remote: &str) -> &mut Self {
        let entry = json!({"repoId": id, "remote": remote, "branch": "main"});
        self.spec["repositories"].as_array_mut().unwrap().push(entry);
        self.configure(json!({}))
    }

    pub(crate) fn root(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Empty if there is no such file.
    pub(crate) fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into_owned()
    }

    pub(crate) fn remove(&self, relative: &str) {
        fs::remove_file(self.path(relative)).unwrap();
    }

    /// Writes the application's files and commits the work tree. Gives the commit's hash.
    pub(crate) fn commit(&self, application: &App) -> String {
        application.write(&self.git).commit("Change an application")
    }

    /// A file of the release that `host` has made current.
    pub(crate) fn live(&self, application: &str, file: &str) -> Option<String> {
        fs::read_to_string(self.path(&format!("www/{application}/current/{file}"))).ok()
    }

    /// What every daemon of this world has logged.
    pub(crate) fn log(&self) -> String {
        self.read("daemon.log")
    }

    /// Any program, as a process of this world and in its directory.
    pub(crate) fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env(MARK, self.root()).env("PENSTOCK_DATA_DIR", &self.data_dir);
        command.env_remove("PENSTOCK_ADDRESS").env_remove("PENSTOCK_TOKEN");
        command.current_dir(self.root()).stdin(Stdio::null());
        command
    }

    /// `penstock ARGUMENTS`, on this world's data directory.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_penstock"));
        command.args(arguments);
        command
    }

    /// What [`start`](Self::start) runs.
    pub(crate) fn run_command(&self) -> Command {
        let mut command = self.command(&["run", "--config-file", "piped.yaml"]);
        command.args(["--listen", "127.0.0.1:0", "--allow-faults"]);
        command
    }

    /// Starts the daemon, and waits until it serves.
    #[track_caller]
    pub(crate) fn start(&mut self) {
        self.start_with(&[]);
    }

    #[track_caller]
    pub(crate) fn start_with(&mut self, flags: &[&str]) {
        self.start_command(self.run_command().args(flags));
    }

    #[track_caller]
    pub(crate) fn start_command(&mut self, command: &mut Command) {
        assert!(self.daemon.is_none(), "a daemon is running already");
        let address = self.data_dir.join("address");
        let _ = fs::remove_file(&address);
        let log = File::options().create(true).append(true).open(self.path("daemon.log")).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let daemon = self.daemon.insert(command.spawn().unwrap());
        wait_for("the daemon to serve", || {
            assert_eq!(daemon.try_wait().unwrap(), None, "the daemon ended as it started");
            fs::metadata(&address)
        });
    }

    pub(crate) fn pid(&self) -> u32 {
        self.daemon.as_ref().expect("no daemon is running").id()
    }

    /// SIGKILL, to the daemon alone.
    #[track_caller]
    pub(crate) fn kill(&mut self) {
        self.end_with(Signal::SIGKILL);
    }

    /// SIGTERM, after which the daemon must exit with 0.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        assert_eq!(self.end_with(Signal::SIGTERM).code(), Some(0));
    }

    #[track_caller]
    pub(crate) fn end_with(&mut self, with: Signal) -> ExitStatus {
        signal(self.pid(), with);
        self.until_exit()
    }

    #[track_caller]
    pub(crate) fn until_exit(&mut self) -> ExitStatus {
        let daemon = self.daemon.as_mut().expect("no daemon is running");
        let status = wait_for("the daemon to exit", || daemon.try_wait().unwrap().ok_or("it runs"));
        self.daemon = None;
        status
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
        let world = Wreck(self);
        if !std::thread::panicking() {
            world.0.until_no_process_is_left();
            world.0.assert_no_overlap();
        }
    }
}

/// Reports on a failed test and clears up after it, even if it was the last checks that failed.
struct Wreck<'a>(&'a World);

impl Drop for Wreck<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (log, ledger) = (self.0.log(), self.0.read("ledger"));
            let tail: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(200)).collect();
            eprintln!("--- the daemon's log\n{}\n--- the ledger\n{ledger}", tail.join("\n"));
            self.0.processes().iter().for_each(|process| signal(process.pid, Signal::SIGKILL));
        }
    }
}
