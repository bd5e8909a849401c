//! WAIT_APPROVAL, as a real process.

use penstock_test_host::protocol::model::ManualOperation;
use penstock_test_host::{Code, Launch, StageCall, assert_contains, json};

const STAGE: &str = "WAIT_APPROVAL";
const APPROVED: &str = "pipecd/stage-approved-users";

fn launch() -> Launch {
    Launch::new(env!("CARGO_BIN_EXE_penstock-plugin-approval"))
}

#[tokio::test]
async fn the_plan_tells_the_host_who_may_approve() {
    let plugin = launch().start().await;
    let planned = plugin.plan(true, &[(0, STAGE, json!({"approvers": ["ada"]}))]).await.unwrap();
    assert_eq!(planned[0].available_operation(), ManualOperation::Approve);
    assert_eq!(planned[0].authorized_operators, ["ada"]);
}

#[tokio::test]
async fn a_quorum_that_cannot_be_reached_is_refused_at_planning() {
    let plugin = launch().start().await;
    let twice = json!({"approvers": ["ada", "ada"], "minApproverNum": 2});
    assert_contains(&plugin.refusal(STAGE, twice).await, "minApproverNum is 2, but approvers");
    assert_contains(&plugin.refusal(STAGE, json!({"minApproverNum": -1})).await, "minApproverNum");
}

#[tokio::test]
async fn without_options_one_approval_from_anyone_will_do() {
    let plugin = launch().start().await;
    let execution = plugin.execute(StageCall::new(STAGE, json!(null)));
    plugin.host.until_logged("Waiting for 1 approval from anyone").await;
    plugin.host.approve("eve");
    execution.succeeds().await;
    assert_eq!(plugin.host.memory().stage_metadata[APPROVED], "eve");
}

#[tokio::test]
async fn only_distinct_listed_people_count_and_a_restart_forgets_none() {
    let call = StageCall::new(STAGE, json!({"approvers": ["ada", "bob"], "minApproverNum": 2}));
    let mut first = launch().start().await;
    let execution = first.execute(call.clone());
    first.host.skip("ada");
    for user in ["eve", "bob", "bob"] {
        first.host.approve(user);
    }
    first.host.until_logged("Approved by bob (1 of 2)").await;
    assert!(first.terminate().await.success());
    assert_eq!(execution.reply().await.unwrap_err().code(), Code::Unavailable);

    let second = launch().resuming(&first.host).start().await;
    let execution = second.execute(call);
    second.host.approve("ada");
    execution.succeeds().await;
    assert_eq!(second.host.memory().stage_metadata[APPROVED], "ada, bob");
}

#[tokio::test]
async fn a_host_that_cannot_push_commands_is_polled() {
    let plugin = launch().as_pipecd().start().await;
    let execution = plugin.execute(StageCall::new(STAGE, json!({"minApproverNum": 2})));
    plugin.host.approve("ada");
    plugin.host.until_logged("(1 of 2)").await;
    plugin.host.approve("bob");
    execution.succeeds().await;
}
