//! Green means current. The log has what each plugin last found; the board has when. A finding
//! that this process has not confirmed, or not lately, is UNKNOWN.

use std::collections::BTreeMap;

use penstock_engine::{Application, Condition, Observed, Timestamp, Verdict, why};

use crate::{Board, Check, CheckKind};

pub struct Standing<T> {
    pub status: T,
    pub reason: String,
    /// The oldest of the checks that it rests on.
    pub checked_at: Option<Timestamp>,
}

impl<T> Standing<T> {
    fn unchecked(status: T, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), checked_at: None }
    }
}

/// When each plugin last looked at an application.
pub trait Checks {
    fn last(&self, application: &Application, kind: CheckKind, plugin: &str) -> Option<Check>;
}

impl Checks for Board {
    fn last(&self, application: &Application, kind: CheckKind, plugin: &str) -> Option<Check> {
        self.check(application.id, application.epoch, kind, plugin)
    }
}

/// For the past, of which only the log is left: a finding stood until the next was recorded.
pub struct Recorded;

impl Checks for Recorded {
    fn last(&self, application: &Application, kind: CheckKind, plugin: &str) -> Option<Check> {
        let Application { health, drift, .. } = application;
        let (since, none_has) = match kind {
            CheckKind::Health => (health.get(plugin).map(|it| it.since), health.is_empty()),
            CheckKind::Drift => (drift.get(plugin).map(|it| it.since), drift.is_empty()),
        };
        let current_until = Timestamp::from_millis(i64::MAX);
        let made = since.map(|at| Check::Made { at, current_until, summary: String::new() });
        made.or((!none_has).then_some(Check::NotOffered))
    }
}

pub fn sync(board: &impl Checks, application: &Application, now: Timestamp) -> Standing<Verdict> {
    if let Some(problem) = application.problem() {
        return Standing::unchecked(Verdict::InvalidConfig, problem);
    }
    if let Some(deployment) = application.active().filter(|_| application.held().is_none()) {
        return Standing::unchecked(Verdict::Deploying, deployment.reason());
    }
    if !application.is_at_rest() {
        return Standing::unchecked(Verdict::Unknown, why(application, now));
    }
    let found = statuses(&application.drift, |drift| (drift.verdict, drift.summary.clone()));
    let mut standing = merge(board, application, CheckKind::Drift, found, Verdict::Unknown, now);
    if application.repair_abandoned && standing.status == Verdict::OutOfSync {
        standing.reason += "; repair gave up because the drift keeps returning";
    }
    standing
}

pub fn health(
    board: &impl Checks,
    application: &Application,
    now: Timestamp,
) -> Standing<Condition> {
    let found = statuses(&application.health, |health| (health.condition, health.summary.clone()));
    merge(board, application, CheckKind::Health, found, Condition::Unknown, now)
}

fn statuses<F, T>(
    findings: &BTreeMap<String, Box<Observed<F>>>,
    status: impl Fn(&F) -> T,
) -> impl Fn(&str) -> Option<T> {
    move |plugin| findings.get(plugin).map(|observed| status(&observed.finding))
}

/// The worst of what the application's plugins say.
fn merge<T: Copy + Ord>(
    board: &impl Checks,
    application: &Application,
    kind: CheckKind,
    found: impl Fn(&str) -> Option<(T, String)>,
    unknown: T,
    now: Timestamp,
) -> Standing<T> {
    let Some(deployed) = application.reference() else {
        return Standing::unchecked(unknown, "nothing is deployed");
    };
    let of_plugin = |plugin: &String| {
        Some(match (board.last(application, kind, plugin), found(plugin)) {
            (Some(Check::NotOffered), _) => return None,
            (Some(Check::Made { at, current_until, summary }), Some((status, recorded))) => {
                // Only the first of a run of errors is recorded, so the board has the latest.
                let summary =
                    if status == unknown && !summary.is_empty() { summary } else { recorded };
                let late = || format!("plugin {plugin} last answered {} ago", now.since(at));
                let (status, reason) =
                    if now <= current_until { (status, summary) } else { (unknown, late()) };
                Standing { status, reason, checked_at: Some(at) }
            }
            _ => Standing::unchecked(unknown, format!("plugin {plugin} has not checked yet")),
        })
    };
    let each: Vec<_> = deployed.plan.targets.keys().filter_map(of_plugin).collect();
    let Some(status) = each.iter().map(|standing| standing.status).max() else {
        return Standing::unchecked(unknown, "none of its plugins reports on what is live");
    };
    let reasons: Vec<_> = each
        .iter()
        .map(|standing| standing.reason.as_str())
        .filter(|text| !text.is_empty())
        .collect();
    let checked_at = each.iter().map(|standing| standing.checked_at).min().flatten();
    Standing { status, reason: reasons.join("; "), checked_at }
}
