//! Retention moves events out of the log, and replay's answers stay as they were.

use std::fs;
use std::time::Duration;

use penstock_engine::{DeploymentId, Report, Timestamp};
use penstock_replay::{ExportQuery, Filter, Point, Recording, StateQuery};
use penstock_store::export::{Reader, Writer};
use penstock_store::{Limits, Retention, Store};
use serde_json::{Value, json};

use crate::export::story;
use crate::support::{Site, assert_says, events, export};
use crate::verify::{assert_one_fault, faults};

/// Archives the events up to this second.
fn cut(site: &Site, second: i64) {
    let Store { state, history, stage_logs, plugin_data, blobs, cursors, .. } = &site.store;
    let limits = Limits { max_age: Some(Duration::from_millis(1)), max_bytes: None };
    let now = Timestamp::from_millis(second * 1000 + 500);
    let retention = Retention { history, stage_logs, plugin_data, blobs, cursors };
    assert!(retention.enforce(limits, Limits::default(), state, now).unwrap().events.is_some());
}

/// Three failed deployments, of six seconds each.
fn site() -> (Site, [DeploymentId; 3]) {
    let mut site = Site::new();
    let ids = [(); 3].map(|()| {
        let id = site.push("shop");
        site.plan(id);
        site.run(id, 0, 1, Report::Failed("no space".into()));
        site.run(id, 1, 1, Report::Succeeded);
        id
    });
    (site, ids)
}

fn answers(site: &Site, ids: [DeploymentId; 3]) -> Value {
    let recording: Recording = site.recording();
    let times = (0..20).map(|second| Point::Time(Timestamp::from_millis(second * 1000)));
    let states = (0..=site.store.state.seq)
        .map(Point::Seq)
        .chain(times)
        .map(|point| recording.state(&StateQuery { at: Some(point), application: None }).unwrap());
    export(&recording, &ExportQuery::default(), &site.path("whole"));
    json!([
        events(&recording, &Filter::default()),
        Value::from_iter(states),
        ids.map(|id| story(&recording, id)),
        fs::read_to_string(site.path("whole")).unwrap(),
    ])
}

#[test]
fn every_answer_is_the_same_after_each_cut_even_through_a_deployment() {
    let (site, ids) = site();
    let before = answers(&site, ids);
    for second in [4, 9, 12, 18] {
        cut(&site, second);
        assert!(answers(&site, ids) == before, "after the cut at second {second}");
        assert_eq!(faults(&site.recording()), [""; 0]);
    }
}

#[test]
fn archives_that_do_not_join_up_fail_their_check() {
    let (site, ids) = site();
    [4, 9, 12].into_iter().for_each(|second| cut(&site, second));
    let archives = site.store.history.archives().unwrap();

    let mut reader = Reader::open(&archives[1]).unwrap();
    let (mut bytes, mut state) = (Vec::new(), reader.state.clone());
    state.repositories.get_mut("site").unwrap().head.subject.clear();
    let mut writer =
        Writer::begin(&mut bytes, &archives[1], &reader.header, &state, reader.time).unwrap();
    reader.try_for_each(|item| writer.write(&item?)).unwrap();
    writer.finish().unwrap();
    fs::write(&archives[1], bytes).unwrap();
    assert_says(&faults(&site.recording())[0], "starts from a state that replaying");

    fs::remove_file(&archives[1]).unwrap();
    assert_one_fault(&faults(&site.recording()), "archives", "no archive holds events 9 to");

    // Moving the oldest away is no fault, and what it costs is said.
    fs::remove_file(&archives[0]).unwrap();
    assert_eq!(faults(&site.recording()), [""; 0]);
    assert_says(site.recording().explain(ids[0], None).unwrap_err(), "read it with --file");
    assert_says(site.recording().events_note(&Filter::default()).unwrap(), "were archived");
}
