use super::*;
use crate::Strategy::{Pipeline, QuickSync};

#[test]
fn the_first_rule_that_applies_chooses() {
    let usual =
        Circumstances { has_pipeline: true, quick_sync_offered: true, ..Default::default() };
    let always = Circumstances { always_use_pipeline: true, ..usual };
    let first = Circumstances { first_deployment: true, ..usual };
    let hotfix = Circumstances { subject_wants_quick_sync: true, ..usual };
    let sync = |strategy| Trigger::Command { by: "ada".into(), strategy };
    let (commit, repair) = (Trigger::Commit, Trigger::Repair { round: 1 });
    let cases = [
        (&commit, usual, None),
        (&sync(Some(QuickSync)), always, Some(QuickSync)),
        (&commit, Circumstances { has_pipeline: false, ..always }, Some(QuickSync)),
        (&commit, Circumstances { quick_sync_offered: false, ..first }, Some(Pipeline)),
        (&repair, always, Some(QuickSync)),
        (&repair, Circumstances { quick_sync_offered: false, ..usual }, Some(Pipeline)),
        (&commit, Circumstances { always_use_pipeline: true, ..hotfix }, Some(Pipeline)),
        (&commit, Circumstances { subject_wants_pipeline: true, ..hotfix }, Some(Pipeline)),
        (&commit, hotfix, Some(QuickSync)),
        (&sync(None), hotfix, None),
        (&commit, first, Some(QuickSync)),
        (&commit, Circumstances { pipeline_has_approval: true, ..first }, Some(Pipeline)),
    ];
    for (trigger, facts, expected) in cases {
        let chosen = Choice::by_rule(trigger, facts).map(|choice| choice.strategy);
        assert_eq!(chosen, expected, "{trigger:?}, {facts:?}");
    }
}

#[test]
fn a_retry_does_not_say_that_its_strategy_was_asked_for() {
    let (by, of) = ("ada".into(), DeploymentId::from_bytes([1; 16]));
    let retry = Trigger::Retry { by, strategy: Some(Pipeline), of };
    let summary = Choice::by_rule(&retry, Circumstances::default()).unwrap().summary;
    assert!(summary.ends_with("ada retried such a deployment"), "{summary}");
}

#[test]
fn a_quick_sync_needs_a_plugin_for_it_and_none_against() {
    let choose = |wishes: &[Strategy]| {
        let opinion =
            |&strategy| Opinion { plugin: "k8s".into(), strategy, summary: String::new() };
        Choice::by_opinion(&wishes.iter().map(opinion).collect::<Vec<_>>()).strategy
    };
    assert_eq!(choose(&[]), Pipeline);
    assert_eq!(choose(&[QuickSync, QuickSync]), QuickSync);
    assert_eq!(choose(&[QuickSync, Pipeline, QuickSync]), Pipeline);
}

impl Story {
    fn ask_quick_sync(&mut self, by: &str, revision: Option<Revision>) -> &mut Self {
        let (application, strategy, by) = (self.shop().id, Some(QuickSync), by.into());
        self.when(Command::Sync { application, revision, strategy, overriding: None, by })
    }

    fn fail_and_retry(&mut self, by: &str) -> &mut Self {
        self.plan(Plan { strategy: QuickSync, ..plan([script("SYNC")]) }).run(failed());
        self.when(Command::Retry { deployment: self.last().id, by: by.into() })
    }

    /// As the planner chooses, if the pipeline has an approval.
    fn gated_choice(&self) -> Option<Strategy> {
        let trigger_of = |id| Some(self.history().into_iter().find(|it| it.id == id)?.trigger);
        let facts = Circumstances {
            has_pipeline: true,
            pipeline_has_approval: true,
            quick_sync_offered: true,
            may_pass_approval: self.active().may_pass_approval(&self.state, trigger_of),
            ..Default::default()
        };
        Choice::by_rule(&self.active().trigger, facts).map(|choice| choice.strategy)
    }
}

#[test]
fn only_an_admin_may_ask_for_a_quick_sync_past_an_approval() {
    let mut story = deployed();
    for (name, role) in [("ada", Role::Deployer), ("root", Role::Admin)] {
        let (id, name) = (name.into(), name.into());
        let token = Token { id, name, role, labels: [].into(), expires_at: None };
        story.when(Command::CreateToken { token, by: "admin".into() });
    }
    let mut old = story.last().revision.clone();
    (old.commit.hash, old.change) = ("ancient".into(), 0);
    for (by, expected) in [("ada", Pipeline), ("root", QuickSync), ("admin", QuickSync)] {
        for revision in [None, Some(old.clone())] {
            let asked = story.clone().ask_quick_sync(by, revision.clone()).gated_choice();
            assert_eq!(asked, Some(expected), "{by}");
            let mut again = story.clone();
            again.ask_quick_sync("root", revision).fail_and_retry("root").fail_and_retry(by);
            assert_eq!(again.gated_choice(), Some(expected), "{by} retries");
        }
    }
    let deployment = Box::new(story.ask_quick_sync("ada", None).cancel().history().remove(0));
    story.when(Command::Revive { deployment, by: "ada".into() });
    assert_eq!(story.gated_choice(), Some(Pipeline));
}

#[test]
fn anyone_may_retry_a_quick_sync_that_nobody_asked_for() {
    let mut story = deployed();
    story.push().fail_and_retry("ada").fail_and_retry("ada");
    assert_eq!(story.gated_choice(), Some(QuickSync));
    assert_eq!(story.succeed().roll_back().fail_and_retry("ada").gated_choice(), Some(QuickSync));
}
