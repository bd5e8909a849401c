use super::*;

fn with(on_interrupt: OnInterrupt) -> Story {
    let stage = StagePlan { on_interrupt, timeout: Span::from_secs(60), ..host("MIGRATE") };
    planned(plan([stage, undo(host("UNDO")), script("NEXT")]))
}

#[test]
fn an_interrupted_stage_runs_again_with_the_next_number_and_the_same_deadline() {
    let mut story = with(OnInterrupt::Retry);
    let first = story.start().running();
    let deadline = due(story.shop(), story.now).until;
    story.after(45).finish(crashed()).start();
    assert_eq!(story.running(), Attempt { number: 2, ..first });
    assert_eq!(due(story.shop(), story.now).until, deadline);
}

#[test]
fn a_late_report_from_a_replaced_attempt_is_refused() {
    let mut story = with(OnInterrupt::Retry);
    let attempt = story.start().running();
    story.finish(crashed()).start();
    let late = Command::FinishStage { attempt, report: Report::Succeeded };
    assert_eq!(story.attempt(late), Err(Refusal::Stale));
}

#[test]
fn a_running_attempt_cannot_be_started_again_nor_can_the_next() {
    let mut story = with(OnInterrupt::Retry);
    let attempt = story.start().running();
    for number in [1, 2] {
        let again = Command::StartStage(Attempt { number, ..attempt });
        assert_eq!(story.attempt(again), Err(Refusal::Stale));
    }
}

#[test]
fn crashes_are_bounded_and_orderly_shutdowns_do_not_count() {
    let mut story = with(OnInterrupt::Retry);
    for _ in 0..30 {
        story.run(Report::Interrupted(Interruption::Shutdown));
    }
    for _ in 0..10 {
        assert_eq!(story.current(), "MIGRATE");
        story.run(crashed());
    }
    assert!(story.active().reason().contains("interrupted 10 times, last by a crash"));
    assert_eq!(story.current(), "UNDO");
}

#[test]
fn a_stage_that_must_not_repeat_fails_and_is_rolled_back() {
    assert_eq!(with(OnInterrupt::Fail).run(crashed()).current(), "UNDO");
}

#[test]
fn a_held_stage_waits_for_a_person_and_then_has_its_whole_time() {
    let mut story = with(OnInterrupt::Hold);
    let deployment = story.run(crashed()).after(600).active().id;
    assert_eq!(story.due(), Work::Hold(deployment, StageId(0)));
    story.when(Command::Retry { deployment, by: "ada".into() }).start().after(59);
    assert_eq!(story.running().number, 2);
}

#[test]
fn a_held_stage_can_be_skipped() {
    let mut story = with(OnInterrupt::Hold);
    let deployment = story.run(crashed()).active().id;
    story.when(Command::Skip { deployment, stage: None, by: "ada".into() });
    assert_eq!(story.current(), "NEXT");
}

#[test]
fn a_hold_that_nobody_ends_is_ended_by_the_deployments_timeout() {
    let mut story = with(OnInterrupt::Hold);
    assert_eq!(story.run(crashed()).after(3600).expire().current(), "UNDO");
}

#[test]
fn a_crash_after_a_cancel_does_not_bring_the_stage_back() {
    let mut story = with(OnInterrupt::Retry);
    assert_eq!(story.start().cancel().finish(crashed()).current(), "UNDO");
}
