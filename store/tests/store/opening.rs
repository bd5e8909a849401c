//! Who may open a data directory, and what that does to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::{process, thread};

use penstock_store::{Error, History, Store, is_in_use};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn a_new_directory_is_private() {
    let parent = tempdir().unwrap();
    let data = parent.path().join("state/penstock");
    Store::open(&data).unwrap();

    for directory in ["", "log", "stage-logs", "plugin-data", "blobs"] {
        let mode = data.join(directory).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o700, "{directory}");
    }
}

#[test]
fn a_second_daemon_is_told_who_has_the_directory() {
    let data = tempdir().unwrap();
    let _first = Store::open(data.path()).unwrap();

    let (directory, pid) = (data.path().display(), process::id());
    let expected = format!("{directory} is in use by another daemon (pid {pid})");
    assert_says(refusal(data.path()), &expected);
    assert!(is_in_use(data.path()));
    assert!(matches!(History::open_copy(data.path()), Err(Error::InUse { .. })));
}

#[test]
fn a_daemon_waits_for_one_that_is_exiting() {
    let data = tempdir().unwrap();
    let mut first = Journal::open(data.path());
    thread::scope(|scope| {
        let second = scope.spawn(|| Store::open(data.path()));
        first.submit(start(1));
        drop(first);
        assert_eq!(second.join().unwrap().unwrap().state.seq, 1);
    });
}

#[test]
fn a_directory_that_cannot_be_made_is_named_with_the_way_out() {
    let parent = tempdir().unwrap();
    fs::write(parent.path().join("file"), "").unwrap();
    let data = parent.path().join("file/data");

    assert_says(refusal(&data), &format!("cannot create {}: Not a directory", data.display()));
    assert_says(refusal(&data), "--data-dir must name a directory that can be written");
}

#[test]
fn looking_where_no_daemon_has_run_creates_nothing() {
    let parent = tempdir().unwrap();
    for data in [parent.path(), &parent.path().join("absent")] {
        assert!(!is_in_use(data));
        assert!(matches!(History::open_copy(data), Err(Error::NoLog { .. })));
    }
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
}

#[test]
fn a_copy_changes_nothing_and_keeps_no_daemon_out() {
    let data = tempdir().unwrap();
    let records = record(data.path(), [1, 9000, 1]);
    let before = contents(data.path());
    let set_mode = |mode| {
        before.keys().try_for_each(|file| fs::set_permissions(file, Permissions::from_mode(mode)))
    };

    set_mode(0o400).unwrap();
    let copy = History::open_copy(data.path()).unwrap();
    assert!(contents(data.path()) == before);

    set_mode(0o600).unwrap();
    record(data.path(), [1]);
    assert_eq!(read(&copy, 1), records);
}

#[test]
fn a_first_open_that_was_cut_short_is_begun_again() {
    let data = tempdir().unwrap();
    fs::create_dir(data.path().join("log")).unwrap();
    for file in ["head.new", "log/conf", "log/db"] {
        fs::write(data.path().join(file), "half written").unwrap();
    }

    let records = record(data.path(), [1]);
    assert_eq!(read(&Store::open(data.path()).unwrap().history, 1), records);
}
