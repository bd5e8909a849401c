//! Events, states and the differences between them.

use penstock_engine::{ApplicationId, State, Timestamp};
use penstock_replay::{DiffQuery, Filter, Point, StateQuery, describe};
use serde_json::json;

use crate::support::{Site, assert_says, events};

fn at(point: Point) -> StateQuery {
    StateQuery { at: Some(point), application: None }
}

#[test]
fn the_events_read_as_a_story() {
    let story: Vec<_> = Site::incident("no space").0.records.iter().map(describe).collect();
    assert_eq!(
        story,
        [
            "repository site is at 00000001: Open",
            "shop is declared in shop/app.pipecd.yaml of site",
            "00000001 changed shop/a.html",
            "shop is to deploy 00000001 because a commit touched it",
            "planned a quick sync, because it has no pipeline: HOST_SYNC",
            "stage-1 started",
            "stage-1 failed: no space",
            "rolling back: HOST_SYNC (stage-1) failed: no space",
            "stage-2 started",
            "stage-2 succeeded",
            "ended, rolled back: HOST_SYNC (stage-1) failed: no space",
        ]
    );
}

#[test]
fn a_description_is_one_short_line_whatever_a_plugin_said() {
    let (site, _) = Site::incident(&format!("one\r\n\ttwo\x1b{}", "é".repeat(500)));
    let line = describe(&site.records[6]);
    assert!(line.starts_with("stage-1 failed: one two éé") && line.ends_with('…'), "{line}");
    assert_eq!(line.chars().count(), 160);
}

#[test]
fn an_event_in_json_names_its_application_even_if_read_alone() {
    let (site, id) = Site::incident("no space");
    assert_eq!(
        events(&site.recording(), &Filter { from: Some(7), to: Some(7), ..Filter::default() }),
        [json!({
            "seq": 7,
            "time": "1970-01-01T00:00:04.000Z",
            "kind": "StageFinished",
            "application": "shop",
            "applicationId": ApplicationId::from_name("shop"),
            "deployment": id,
            "cause": {"event": 6},
            "summary": "stage-1 failed: no space",
            "data": {"deployment": id, "stage": "stage-1", "outcome": {"failed": "no space"}},
        })]
    );
}

#[test]
fn filters_narrow_the_list_and_one_that_names_nothing_is_an_error() {
    let (mut site, id) = Site::incident("no space");
    site.push("blog");
    let (recording, second) = (site.recording(), |n: i64| Timestamp::from_millis(n * 1000));
    for (filter, expected) in [
        (json!({"application": "blog"}), json!([13, 14, 15])),
        (json!({"deployment": id, "from": 5, "to": 7}), json!([5, 6, 7])),
        (json!({"kind": "stagestarted,DeploymentEnded"}), json!([6, 9, 11])),
        (json!({"since": second(3), "until": second(4)}), json!([6, 7, 8])),
        (json!({"kind": "DeploymentTriggered", "application": "shop"}), json!([4])),
        (json!({"from": 14, "limit": 1}), json!([14])),
        (json!({"from": 99}), json!([])),
    ] {
        let found = events(&recording, &serde_json::from_value(filter.clone()).unwrap());
        assert_eq!(
            json!(Vec::from_iter(found.iter().map(|one| &one["seq"]))),
            expected,
            "{filter}"
        );
    }
    for (filter, problem) in [
        (json!({"application": "wiki"}), "there is no application wiki"),
        (json!({"kind": "Started"}), "these are: DaemonStarted, "),
        (json!({"deployment": ApplicationId::from_name("x")}), "there is no deployment"),
    ] {
        let refused = recording.events(&serde_json::from_value(filter).unwrap(), &State::default());
        assert_says(refused.err().unwrap(), problem);
    }
}

#[test]
fn the_state_at_each_event_is_the_state_as_it_was_then() {
    let (site, _) = Site::incident("no space");
    let history = &site.store.history;
    history.keep_snapshot(&history.replay_to(6).unwrap()).unwrap();
    let mut state = State::default();
    for record in &site.records {
        state.apply(record);
        let answer = site.recording().state(&at(Point::Seq(record.seq))).unwrap();
        assert_eq!((&answer["seq"], &answer["time"]), (&json!(record.seq), &json!(record.time)));
        let queue = state.named("shop").map(|shop| &shop.queue);
        assert_eq!(answer["applications"][0]["queue"], json!(queue));
    }
    let past = site.recording().state(&at(Point::Seq(12))).unwrap_err();
    assert_eq!(past.to_string(), "there is no event 12: the log ends at event 11");
}

#[test]
fn a_time_gives_the_last_event_by_then_and_what_was_due_at_that_time() {
    let (mut site, _) = Site::incident("no space");
    let state = |site: &Site, millis| {
        site.recording().state(&at(Point::Time(Timestamp::from_millis(millis)))).unwrap()
    };
    for (millis, seq) in [(999, 0), (1000, 4), (3999, 6), (4000, 8), (99_000, 11)] {
        assert_eq!(state(&site, millis)["seq"], seq, "at {millis}");
    }
    let id = site.push("shop");
    site.plan(id);
    site.start(id, 0, 1);
    assert_says(&state(&site, 39_000)["applications"][0]["why"], "is running (times out in 30s)");
    assert_eq!(state(&site, 69_000)["applications"][0]["due"]["work"], json!({"expire": id}));
}

#[test]
fn a_diff_lists_what_changed_and_nothing_else() {
    let (mut site, id) = Site::incident("no space");
    site.deploy("blog");
    let diff = |from, to, application: Option<&str>| {
        let (from, to) = (Point::Seq(from), Some(Point::Seq(to)));
        let query = DiffQuery { from, to, application: application.map(Into::into) };
        site.recording().diff(&query).unwrap().changes
    };
    assert_eq!(diff(6, 6, None), []);
    let changes = diff(5, 6, None);
    assert_eq!((changes.len(), &changes[0].what), (2, &format!("deployment {id}")));
    assert_eq!(changes[1].before.as_deref(), Some("is waiting to start"));
    assert_eq!(changes[1].after.as_deref(), Some("is running"));
    assert_eq!(diff(6, 5, None)[1].before, changes[1].after);

    let last = site.store.state.seq;
    let deployed = diff(11, last, None).into_iter().find(|one| one.what == "deployed commit");
    assert_eq!(
        deployed.map(|one| (one.application, one.before)),
        Some((Some("blog".into()), None))
    );
    let of_shop = diff(11, last, Some("shop"));
    assert_eq!(Vec::from_iter(of_shop.iter().map(|one| &one.what)), ["repository site"]);
}
