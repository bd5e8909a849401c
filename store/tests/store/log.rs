//! What is appended is read back.

use penstock_engine::State;
use penstock_store::{Error, Log, Store};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn reopening_gives_the_same_state_and_carries_on() {
    let data = tempdir().unwrap();
    let mut journal = Journal::open(data.path());
    journal.push(["shop", "blog"]);
    journal.cancel("shop");
    let (state, mut records) = (journal.store.state.clone(), journal.records.clone());
    drop(journal);

    let mut journal = Journal::open(data.path());
    assert_eq!(journal.store.state, state);
    journal.push(["shop"]);
    records.extend(journal.records);
    assert_eq!(read(&journal.store.history, 1), records);
}

#[test]
fn reading_can_begin_at_any_event() {
    let data = tempdir().unwrap();
    let mut journal = Journal::open(data.path());
    journal.push(0..30);
    journal.submit(start(10_000));
    journal.push(0..2);

    for from in 0..journal.records.len() + 3 {
        let expected = journal.records.get(from.saturating_sub(1)..).unwrap_or_default();
        assert_eq!(read(&journal.store.history, from as u64), expected, "from {from}");
    }
}

#[test]
fn a_reader_stops_at_what_was_durable_when_it_began() {
    let data = tempdir().unwrap();
    let mut journal = Journal::open(data.path());
    journal.submit(start(1));
    let early = journal.store.history.records(1);
    journal.submit(start(1));

    assert_eq!(early.count(), 1);
    assert_eq!(journal.store.history.last_seq(), 2);
}

#[test]
fn events_of_any_size_read_back_and_stay_out_of_unsynced_files() {
    let data = tempdir().unwrap();
    let around_a_full_value = (4030..4060).chain(8126..8156);
    let records = record(data.path(), around_a_full_value.chain([0, 50_000, 3_000_000]));

    assert_eq!(read(&Store::open(data.path()).unwrap().history, 1), records);
    assert_eq!(contents(&data.path().join("log/blobs")).len(), 0);
}

#[test]
fn one_commit_holds_thirty_thousand_events_and_their_index() {
    let data = tempdir().unwrap();
    let mut journal = Journal::open(data.path());
    journal.push(0..10_000);
    let state = journal.store.state.clone();
    drop(journal);

    let store = Store::open(data.path()).unwrap();
    assert_eq!(store.state.seq, 30_001);
    assert!(store.state == state);
    assert_eq!(store.history.deployments(Some(application("4321")), 9).unwrap().len(), 1);
    assert_eq!(contents(&data.path().join("log/blobs")).len(), 0);
}

#[test]
fn an_event_over_the_limit_fails_its_whole_commit_and_halts_the_log() {
    let data = tempdir().unwrap();
    let Store { mut state, mut log, history, .. } = Store::open(data.path()).unwrap();
    let small = decided(&state, start(1));
    state.apply(&small[0]);
    let both = [small.clone(), decided(&state, start(16 << 20))].concat();

    assert_says(log.append(&both).unwrap_err(), "cannot store event 2: it is 16777");
    assert!(matches!(log.append(&small), Err(Error::Halted { .. })));
    assert_eq!(history.last_seq(), 0);
    drop((log, history));
    assert_eq!(Store::open(data.path()).unwrap().state, State::default());
}

#[test]
fn an_event_out_of_sequence_is_refused() {
    let data = tempdir().unwrap();
    let mut journal = Journal::open(data.path());
    journal.submit(start(1));

    let error = journal.store.log.append(&journal.records).unwrap_err();
    assert_says(error, "cannot append event 1: it does not follow event 1");
}

#[test]
fn an_empty_commit_writes_nothing() {
    let data = tempdir().unwrap();
    let mut journal = Journal::open(data.path());
    journal.submit(start(1));
    let before = contents(data.path());

    journal.store.log.append(&[]).unwrap();
    assert!(contents(data.path()) == before);
}
