//! WAIT, as a real process.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use penstock_test_host::protocol::model::ManualOperation;
use penstock_test_host::{Code, Launch, StageCall, StageStatus, assert_contains, json};

fn launch() -> Launch {
    Launch::new(env!("CARGO_BIN_EXE_penstock-plugin-wait"))
}

fn wait(duration: &str) -> StageCall {
    StageCall::new("WAIT", json!({"duration": duration}))
}

#[tokio::test]
async fn the_duration_is_checked_at_planning() {
    let plugin = launch().start().await;
    assert_contains(&plugin.refusal("WAIT", json!(null)).await, "missing field `duration`");
    let zero = plugin.refusal("WAIT", json!({"duration": "0s"})).await;
    assert_contains(&zero, "duration: must be above zero");
    let days = plugin.refusal("WAIT", json!({"duration": "1d"})).await;
    assert_contains(&days, "duration: must be a duration");

    let planned = plugin.plan(true, &[(3, "WAIT", json!({"Duration": "1m"}))]).await.unwrap();
    let planned: Vec<_> = planned.iter().map(|s| (s.index, s.available_operation())).collect();
    assert_eq!(planned, [(3, ManualOperation::Skip)]);
}

#[tokio::test]
async fn it_waits_for_its_duration() {
    let plugin = launch().start().await;
    let started = Instant::now();
    plugin.execute(wait("150ms")).succeeds().await;
    assert!(started.elapsed() >= Duration::from_millis(150));
}

#[tokio::test]
async fn a_second_attempt_keeps_the_deadline_of_the_first() {
    let mut first = launch().start().await;
    let _cut_off = first.execute(wait("1s"));
    first.host.until_logged("Waiting 1s").await;
    first.kill().await;
    let deadline = first.host.memory().stage_metadata["deadline"].parse().unwrap();

    // Were the duration counted afresh, this would outlast the test.
    let second = launch().resuming(&first.host).start().await;
    second.execute(wait("1h")).succeeds().await;
    assert!(SystemTime::now() >= UNIX_EPOCH + Duration::from_millis(deadline));
    assert_contains(&second.host.log(), "Resuming");
}

#[tokio::test]
async fn a_skip_ends_it() {
    let plugin = launch().start().await;
    let execution = plugin.execute(wait("1h"));
    plugin.host.skip("ada");
    assert_eq!(execution.status().await, StageStatus::StageSkipped);
    assert_contains(&plugin.host.log(), "Skipped by ada");
}

#[tokio::test]
async fn a_stop_cancels_it() {
    let plugin = launch().start().await;
    let execution = plugin.execute(wait("1h"));
    plugin.host.until_logged("Waiting").await;
    plugin.stop().await.unwrap();
    assert_eq!(execution.status().await, StageStatus::StageCancelled);
}

#[tokio::test]
async fn losing_the_host_is_an_interruption_and_not_a_failure() {
    let mut plugin = launch().start().await;
    let execution = plugin.execute(wait("1h"));
    plugin.host.until_logged("Waiting").await;
    plugin.lose_host();
    assert_eq!(execution.reply().await.unwrap_err().code(), Code::Unavailable);
}
