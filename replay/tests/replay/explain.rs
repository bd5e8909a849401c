//! A deployment's story.

use std::time::Duration;

use penstock_engine::{ApplicationId, Command, Drift, Interruption, Report, Timestamp, Verdict};
use penstock_replay::Explanation;

use crate::support::{Site, assert_says};

fn texts(story: &Explanation) -> Vec<&str> {
    story.steps.iter().map(|step| step.text.as_str()).collect()
}

fn spent(story: &Explanation) -> Vec<String> {
    let total: Duration = story.spent.iter().map(|one| Duration::from(one.millis)).sum();
    assert_eq!(total, story.millis.into(), "all of the time is accounted for");
    story.spent.iter().map(|one| format!("{} {}", one.millis, one.on)).collect()
}

#[test]
fn it_runs_from_the_commit_through_the_queue_and_restarts_to_the_rollback() {
    let mut site = Site::new();
    site.restart();
    let first = site.push("shop");
    let (skipped, id) = (site.push("shop"), site.push("shop"));
    site.plan(first);
    site.run(first, 0, 1, Report::Succeeded);
    site.plan(id);
    let attempt = site.start(id, 0, 1);
    site.restart();
    site.submit(Command::FinishStage { attempt, report: Report::Interrupted(Interruption::Crash) });
    site.run(id, 0, 2, Report::Interrupted(Interruption::Shutdown));
    site.restart();
    site.run(id, 0, 3, Report::Failed("no space".into()));
    site.run(id, 1, 1, Report::Succeeded);
    site.restart();

    let story = site.recording().explain(id, None).unwrap();
    assert_eq!(
        texts(&story),
        [
            "Repository site moved to 00000004, \"Open\" by Ada.",
            "That changed 1 file of shop:",
            "So a deployment of 00000004 began.",
            &format!("It took the place of deployment {skipped}, which had not begun."),
            &format!("Its turn came when deployment {first} ended."),
            "It was planned as a quick sync, because it has no pipeline:",
            "HOST_SYNC (stage-1) started.",
            "The daemon restarted, as Penstock 1. It had died while HOST_SYNC (stage-1) was running.",
            "Attempt 1 of HOST_SYNC (stage-1) had no result, because of a crash.",
            "HOST_SYNC (stage-1) started again, as attempt 2.",
            "Attempt 2 of HOST_SYNC (stage-1) had no result, because of a shutdown.",
            "The daemon restarted, as Penstock 1.",
            "HOST_SYNC (stage-1) started again, as attempt 3.",
            "HOST_SYNC (stage-1) failed after 1s: no space.",
            "A rollback began, to 00000002: HOST_ROLLBACK (stage-2).",
            "HOST_ROLLBACK (stage-2) started.",
            "HOST_ROLLBACK (stage-2) succeeded after 1s.",
            "It failed. The rollback succeeded: 00000002 is live again.",
        ]
    );
    assert_eq!(story.steps[1].details, ["shop/a.html"]);
    assert_eq!(story.steps[13].output, Vec::from_iter((3..=12).map(|line| format!("0.3.{line}"))));
    assert_eq!(
        spent(&story),
        [
            "3s waiting for the deployment before it",
            "1s planning",
            "5s getting stages ready: a plugin, a turn, a checkout",
            "1s HOST_SYNC (stage-1), then the daemon being down",
            "2s HOST_SYNC (stage-1)",
            "1s the daemon being down",
            "1s rolling back with HOST_ROLLBACK (stage-2)",
        ]
    );
    let story = site.recording().explain(skipped, None).unwrap();
    assert_says(texts(&story).last().unwrap(), &format!("superseded by deployment {id}"));
}

#[test]
fn a_repair_begins_with_the_drift_and_one_under_way_is_told_up_to_now() {
    let mut site = Site::new();
    site.deploy("shop");
    let diff = Some(site.store.blobs.put(b"-old\n+new\n").unwrap());
    let drift = Drift { verdict: Verdict::OutOfSync, summary: "a.html differs".into(), diff };
    let application = ApplicationId::from_name("shop");
    site.submit(Command::ReportDrift { application, epoch: 1, plugin: "host".into(), drift });
    site.submit(Command::Repair(application));
    let id = site.store.state.named("shop").unwrap().active().unwrap().id;
    site.plan(id);
    site.start(id, 0, 1);

    let story = site.recording().explain(id, Some(Timestamp::from_millis(38_000))).unwrap();
    assert_eq!(texts(&story)[0], "Plugin host finds it out of sync: a.html differs.");
    assert_eq!(story.steps[0].output, ["-old", "+new"]);
    assert_says(texts(&story)[1], "So a repair began, to put back 00000001");
    assert_eq!(story.steps[3].output.last().unwrap(), "0.1.12");
    assert_eq!(spent(&story)[2], "30s HOST_SYNC (stage-1)");
    assert_says(&site.recording().explain(id, None).unwrap().notes[0], "it had not ended");
}
