//! A journal in miniature, and ways to look at a directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use penstock_engine::{
    ApplicationId, Command, Commit, DeploymentId, Entry, Policy, Record, Scan, ScannedFile, State,
    Timestamp, decide,
};
use penstock_store::{History, Log, Store};

pub(crate) struct Journal {
    pub store: Store,
    /// Everything appended since it was opened.
    pub records: Vec<Record>,
}

impl Journal {
    pub(crate) fn open(data_dir: &Path) -> Self {
        Self { store: Store::open(data_dir).unwrap(), records: Vec::new() }
    }

    pub(crate) fn submit(&mut self, command: Command) {
        let records = decided(&self.store.state, command);
        self.store.log.append(&records).unwrap();
        records.iter().for_each(|record| self.store.state.apply(record));
        self.records.extend(records);
    }

    /// Pushes a commit that touches these applications.
    pub(crate) fn push(&mut self, names: impl IntoIterator<Item = impl ToString>) {
        let file = |name: String| {
            let path = format!("{name}/app.pipecd.yaml");
            let labels = BTreeMap::new();
            let policy = Policy { labels, on_commit: true, on_command: true, on_out_of_sync: None };
            let touched_by = vec![path.clone()];
            ScannedFile { path, entries: vec![Entry::Valid { name, policy, touched_by }] }
        };
        let commit = Commit {
            hash: format!("{:040x}", self.store.state.seq),
            subject: "Change the site".into(),
            author: "Ada".into(),
            time: Timestamp::default(),
        };
        let files = names.into_iter().map(|name| file(name.to_string())).collect();
        self.submit(Command::Discover(Scan { repository: "site".into(), commit, files }));
    }

    /// Ends the application's deployment.
    pub(crate) fn cancel(&mut self, name: &str) -> DeploymentId {
        let deployment = self.store.state.named(name).unwrap().active().unwrap().id;
        self.submit(Command::Cancel { deployment, roll_back: true, by: "ada".into() });
        deployment
    }
}

pub(crate) fn decided(state: &State, command: Command) -> Vec<Record> {
    decide(state, command, Timestamp::from_millis(0)).unwrap()
}

/// A command that gives one event, of a little more than this size.
pub(crate) fn start(bytes: usize) -> Command {
    Command::StartDaemon { version: "v".repeat(bytes), repositories: vec!["site".into()] }
}

/// Leaves a closed log of one commit for each size.
pub(crate) fn record(data_dir: &Path, sizes: impl IntoIterator<Item = usize>) -> Vec<Record> {
    let mut journal = Journal::open(data_dir);
    sizes.into_iter().for_each(|bytes| journal.submit(start(bytes)));
    journal.records
}

pub(crate) fn read(history: &History, from: u64) -> Vec<Record> {
    history.records(from).collect::<Result<_, _>>().unwrap()
}

pub(crate) fn application(name: &str) -> ApplicationId {
    ApplicationId::from_name(name)
}

/// Why the directory does not open.
#[track_caller]
pub(crate) fn refusal(data_dir: &Path) -> String {
    Store::open(data_dir).err().expect("it should be refused").to_string()
}

#[track_caller]
pub(crate) fn assert_says(message: impl ToString, expected: &str) {
    let message = message.to_string();
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}

/// Every file below a directory, with when it was last written and what it holds.
pub(crate) fn contents(directory: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(contents(&path));
        } else {
            let written = path.metadata().unwrap().modified().unwrap();
            found.insert(path.clone(), (written, fs::read(path).unwrap()));
        }
    }
    found
}

pub(crate) fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}
