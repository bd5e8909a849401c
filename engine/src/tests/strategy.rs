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
