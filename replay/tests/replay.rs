//! Reading back the log of one failed deployment.

use std::collections::BTreeMap;

use penstock_engine::{
    Attempt, Command, Commit, Entry, OnInterrupt, Plan, Policy, Record, Report, Scan, ScannedFile,
    Span, StageId, StagePlan, State, Strategy, Timestamp, decide,
};
use penstock_replay::{describe, event_json, state_at};
use penstock_store::{Log, Store};
use serde_json::json;
use tempfile::TempDir;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// A store in which `shop` failed for this reason and was rolled back.
struct Incident {
    store: Store,
    records: Vec<Record>,
    _data: TempDir,
}

impl Incident {
    fn new(reason: &str) -> Self {
        let data = tempfile::tempdir().unwrap();
        let store = Store::open(data.path()).unwrap();
        let mut incident = Self { store, records: Vec::new(), _data: data };
        incident.submit(Command::Discover(scan()));
        let deployment = incident.store.state.named("shop").unwrap().active().unwrap().id;
        incident.submit(Command::FinishPlanning { deployment, plan: Ok(plan()) });
        for (stage, report) in [(0, Report::Failed(reason.into())), (1, Report::Succeeded)] {
            let attempt = Attempt { deployment, stage: StageId(stage), number: 1 };
            incident.submit(Command::StartStage(attempt));
            incident.submit(Command::FinishStage { attempt, report });
        }
        incident
    }

    fn submit(&mut self, command: Command) {
        let now = Timestamp::from_millis(self.store.state.seq as i64 * 1000);
        let records = decide(&self.store.state, command, now).unwrap();
        self.store.log.append(&records).unwrap();
        records.iter().for_each(|record| self.store.state.apply(record));
        self.records.extend(records);
    }
}

fn scan() -> Scan {
    let (name, labels, touched_by) = ("shop".into(), BTreeMap::new(), vec!["shop/a.html".into()]);
    let policy = Policy { labels, on_commit: true, on_command: true, on_out_of_sync: None };
    let entries = vec![Entry::Valid { name, policy, touched_by }];
    let (subject, author, time) = ("Open the shop".into(), "Ada".into(), Timestamp::default());
    Scan {
        repository: "site".into(),
        commit: Commit { hash: COMMIT.into(), subject, author, time },
        files: vec![ScannedFile { path: "shop/app.pipecd.yaml".into(), entries }],
    }
}

fn plan() -> Plan {
    let stage = |name: &str, rollback| StagePlan {
        name: name.into(),
        description: String::new(),
        plugin: "host".into(),
        index: 0,
        rollback,
        timeout: Span::from_secs(60),
        on_interrupt: OnInterrupt::Retry,
        skip: None,
        operation: None,
        operators: Vec::new(),
    };
    Plan {
        strategy: Strategy::QuickSync,
        summary: "it has no pipeline".into(),
        versions: Vec::new(),
        targets: BTreeMap::new(),
        stages: vec![stage("HOST_SYNC", false), stage("HOST_ROLLBACK", true)],
        timeout: Span::from_secs(600),
        auto_rollback: true,
        rollback_timeout: Span::from_secs(600),
    }
}

#[test]
fn the_events_read_as_a_story() {
    let story: Vec<_> = Incident::new("no space").records.iter().map(describe).collect();
    assert_eq!(
        story,
        [
            "repository site is at 01234567: Open the shop",
            "shop is declared in shop/app.pipecd.yaml of site",
            "01234567 changed shop/a.html",
            "shop is to deploy 01234567 because a commit touched it",
            "planned a quick sync (HOST_SYNC): it has no pipeline",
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
    let line = describe(&Incident::new(&format!("one\r\n\ttwo\x1b{}", "é".repeat(500))).records[6]);
    assert!(line.starts_with("stage-1 failed: one two éé") && line.ends_with('…'), "{line}");
    assert_eq!(line.chars().count(), 160);
}

#[test]
fn an_event_in_json_has_its_kind_beside_its_fields() {
    let records = Incident::new("no space").records;
    let deployment = records[6].event.deployment().unwrap().to_string();
    assert_eq!(
        event_json(&records[6]),
        json!({
            "seq": 7,
            "time": "1970-01-01T00:00:06.000Z",
            "kind": "StageFinished",
            "application": records[6].application.unwrap().to_string(),
            "deployment": deployment,
            "cause": {"event": 6},
            "data": {"deployment": deployment, "stage": 0, "outcome": {"failed": "no space"}},
        })
    );
    let first = event_json(&records[0]);
    assert_eq!([first.get("application"), first.get("deployment")], [Some(&json!(null)); 2]);
}

#[test]
fn the_state_at_each_event_is_the_state_as_it_was_then() {
    let Incident { store, records, .. } = &Incident::new("no space");
    let mut state = State::default();
    assert_eq!(state_at(&store.history, Some(0)).unwrap().state, state);
    for record in records {
        state.apply(record);
        let moment = state_at(&store.history, Some(record.seq)).unwrap();
        assert_eq!((&moment.state, moment.time), (&state, record.time));
    }
    assert_eq!(state_at(&store.history, None).unwrap().state, store.state);
}

#[test]
fn a_moment_in_json_says_what_was_due_then_and_why() {
    let incident = Incident::new("no space");
    let moment = state_at(&incident.store.history, Some(6)).unwrap().to_json();
    assert_eq!(moment["repositories"][0]["id"], "site");
    assert_eq!(moment["repositories"][0]["head"]["hash"], COMMIT);

    let shop = &moment["applications"][0];
    assert_eq!((&shop["name"], &shop["behind"]), (&json!("shop"), &json!(true)));
    assert_eq!(shop.get("deployedCommit"), Some(&json!(null)));
    assert_eq!(shop["due"]["work"]["attend"]["number"], 1);
    assert!(shop["why"].as_str().unwrap().ends_with("is running (times out in 1m)"));
}

#[test]
fn an_event_past_the_end_is_an_error() {
    let error = state_at(&Incident::new("no space").store.history, Some(12)).unwrap_err();
    assert_eq!(error.to_string(), "there is no event 12: the log ends at event 11");
}
