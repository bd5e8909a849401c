//! The promises, checked against the log as it lies on the disk after the last daemon.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::load::Heard;
use super::tell;
use crate::harness::*;

/// A deployment's id, the stage's id, and the attempt's number.
type Attempt = (String, String, u64);

pub(super) fn audit(world: &World, heard: &Heard, deployments: &[Value]) {
    let log = world.json(&["replay", "events"]);
    let (log, ledger) = (list(&log), world.read("ledger"));
    let of_kind = |kind: &'static str| log.iter().filter(move |event| event["kind"] == kind);
    let mut endings = BTreeMap::<_, usize>::new();
    deployments.iter().for_each(|one| *endings.entry(text(&one["status"])).or_default() += 1);
    let (interrupted, scripts) = (of_kind("StageInterrupted").count(), noted(&ledger, "start"));
    tell(format!(
        "{} commits, {} commands answered, {} events read of {}, deployments {endings:?}, \
         {} attempts of which {interrupted} interrupted, {} scripts run",
        heard.commits,
        heard.commands.len(),
        heard.events.len(),
        log.len(),
        of_kind("StageStarted").count(),
        scripts.len(),
    ));

    let ended: HashSet<_> = of_kind("DeploymentEnded").map(|it| &it["deployment"]).collect();
    let stuck = of_kind("DeploymentTriggered").filter(|it| !ended.contains(&it["deployment"]));
    let overlaps = ledger.lines().filter(|line| line.contains("\tOVERLAP "));
    let findings: [(&str, Vec<String>); 8] = [
        ("acknowledged events lost", lost_events(log, heard)),
        ("answered commands lost", lost_commands(log, heard)),
        ("stuck deployments", stuck.map(Value::to_string).collect()),
        ("overlapping attempts", overlaps.map(str::to_owned).collect()),
        ("finished stages run again", repeats(log, &scripts)),
        ("successes that never ran", hollow_successes(deployments, &ledger)),
        ("scripts not undone", not_undone(deployments, &ledger)),
        ("endings changed by a kill", wrong_endings(deployments)),
    ];
    tell(findings.each_ref().map(|(what, found)| format!("{} {what}", found.len())).join(", "));
    assert!(findings.iter().all(|(_, found)| found.is_empty()), "{findings:#?}");
    assert!(interrupted > 0 && !scripts.is_empty(), "no kill hit a stage, so this shows nothing");
    world.cli(&["replay", "verify"]).succeeds();
}

fn lost_events(log: &[Value], heard: &Heard) -> Vec<String> {
    let lost = heard.events.iter().enumerate().filter(|(at, event)| log.get(*at) != Some(event));
    lost.map(|(_, event)| event.to_string()).collect()
}

fn lost_commands(log: &[Value], heard: &Heard) -> Vec<String> {
    let by_people = log.iter().filter(|event| event["cause"]["person"] == "admin");
    let recorded: HashSet<_> = by_people.map(|it| (&it["deployment"], text(&it["kind"]))).collect();
    let lost = heard.commands.iter().filter(|(action, deployment)| {
        // A sync whose own fetch found a commit answers with that commit's deployment.
        if *action == "sync" && deployment["trigger"] == "COMMIT" {
            let mut triggers = log.iter().filter(|event| event["kind"] == "DeploymentTriggered");
            return !triggers.any(|event| event["deployment"] == deployment["id"]);
        }
        let kinds: &[&str] = match *action {
            "sync" => &["DeploymentTriggered"],
            "approve" => &["StageSignalled"],
            _ => &["StopRequested", "DeploymentEnded"],
        };
        !kinds.iter().any(|kind| recorded.contains(&(&deployment["id"], kind)))
    });
    lost.map(|(action, deployment)| format!("{action}: {deployment}")).collect()
}

/// Each script that ran must be an attempt that the log began before that stage finished, and must
/// come after every script that the log began earlier for its deployment. So none ran twice.
fn repeats(log: &[Value], scripts: &[Attempt]) -> Vec<String> {
    let (mut begun, mut finished, mut found) = (HashMap::new(), HashSet::new(), Vec::new());
    for (seq, event) in log.iter().enumerate() {
        let stage = (&event["deployment"], &event["data"]["stage"]);
        match text(&event["kind"]) {
            "StageFinished" => _ = finished.insert(stage),
            "StageStarted" if finished.contains(&stage) => found.push(event.to_string()),
            "StageStarted" => _ = begun.insert(attempt(stage.0, stage.1, &event["data"]), seq),
            _ => {}
        }
    }
    let mut latest = HashMap::new();
    for script in scripts {
        let seq = begun.get(script);
        if seq <= latest.insert(&script.0, seq).flatten() {
            found.push(format!("{script:?} ran out of turn"));
        }
    }
    found
}

/// An `onRollback` rightly does nothing if its `run` was killed before it began. See `not_undone`.
fn hollow_successes(deployments: &[Value], ledger: &str) -> Vec<String> {
    let completed: HashSet<_> = noted(ledger, "end").into_iter().collect();
    let claimed = deployments.iter().flat_map(|deployment| {
        (list(&deployment["stages"]).iter())
            .filter(|stage| stage["plugin"] == "script" && stage["status"] == "SUCCESS")
            .filter(|stage| stage["rollback"] == false)
            .map(|stage| attempt(&deployment["id"], &stage["id"], stage))
    });
    claimed.filter(|it| !completed.contains(it)).map(|it| format!("{it:?}")).collect()
}

/// A rollback that succeeded must have completed an `onRollback` for each script that began.
fn not_undone(deployments: &[Value], ledger: &str) -> Vec<String> {
    let stages_that = |word| -> HashSet<_> {
        noted(ledger, word).into_iter().map(|(deployment, stage, _)| (deployment, stage)).collect()
    };
    let (begun, completed) = (stages_that("start"), stages_that("end"));
    let rolled_back = deployments.iter().filter(|deployment| deployment["rollback"] == "SUCCESS");
    let short = rolled_back.filter(|deployment| {
        let count = |among: &HashSet<_>, rollback: bool| {
            (list(&deployment["stages"]).iter())
                .filter(|stage| stage["rollback"] == rollback)
                .map(|stage| (text(&deployment["id"]).to_owned(), text(&stage["id"]).to_owned()))
                .filter(|stage| among.contains(stage))
                .count()
        };
        count(&completed, true) < count(&begun, false)
    });
    short.map(Value::to_string).collect()
}

/// A stage may fail only by its own `exit 7`, or by reaching the limit on interruptions.
fn wrong_endings(deployments: &[Value]) -> Vec<String> {
    let explained = |reason: &Value| {
        ["exit status 7", "was interrupted 10 times"].iter().any(|it| text(reason).contains(it))
    };
    let wrong = deployments.iter().filter(|deployment| {
        let mut failures = (list(&deployment["stages"]).iter().chain([*deployment]))
            .filter(|part| part["status"] == "FAILURE");
        !failures.all(|part| explained(&part["reason"]))
            || (deployment["application"] == "fails" && deployment["status"] == "SUCCESS")
    });
    wrong.map(|deployment| format!("{}: {}", deployment["id"], deployment["reason"])).collect()
}

fn attempt(deployment: &Value, stage: &Value, of: &Value) -> Attempt {
    (text(deployment).to_owned(), text(stage).to_owned(), of["attempt"].as_u64().unwrap())
}

/// The attempts of script stages that wrote this word in the ledger, in the order that they did.
fn noted(ledger: &str, word: &str) -> Vec<Attempt> {
    let entries = ledger.lines().filter_map(|line| line.split_once('\t')?.1.strip_prefix(word));
    let parse = |entry: &str| {
        let (key, number) = entry.trim().split_once(' ')?;
        let (deployment, stage) = key.split_once("-stage-")?;
        Some((deployment.to_owned(), format!("stage-{stage}"), number.parse().ok()?))
    };
    entries.filter_map(parse).collect()
}
