//! `spec.trigger`: what starts a deployment.

use std::time::Duration;

use crate::patterns::Patterns;
use crate::problem::Result;
use crate::section::Section;

const DEFAULT_MIN_WINDOW: Duration = Duration::from_mins(5);

/// Which commits deploy an application.
#[derive(Clone, Debug)]
pub struct OnCommit {
    pub enabled: bool,
    /// Files that count besides those in the application's directory.
    pub paths: Patterns,
    /// Files that never count.
    pub ignores: Patterns,
}

pub(super) struct Triggers {
    pub(super) on_commit: OnCommit,
    pub(super) on_command: bool,
    pub(super) on_out_of_sync: Option<Duration>,
}

impl Triggers {
    pub(super) fn read(trigger: &Section) -> Result<Self> {
        trigger.without_effect(&["onChain"]);
        Ok(Self {
            on_commit: trigger.get("onCommit").section(on_commit)?,
            on_command: trigger.get("onCommand").section(|on| is_enabled(on, true))?,
            on_out_of_sync: trigger.get("onOutOfSync").section(on_out_of_sync)?,
        })
    }
}

fn is_enabled(trigger: &Section, by_default: bool) -> Result<bool> {
    Ok(trigger.get("disabled").flag()?.map_or(by_default, |disabled| !disabled))
}

fn on_commit(trigger: &Section) -> Result<OnCommit> {
    Ok(OnCommit {
        enabled: is_enabled(trigger, true)?,
        paths: Patterns::read(&trigger.get("paths"))?,
        ignores: Patterns::read(&trigger.get("ignores"))?,
    })
}

fn on_out_of_sync(trigger: &Section) -> Result<Option<Duration>> {
    let window = trigger.get("minWindow");
    if window.is_set() && !trigger.get("disabled").is_set() {
        window.warn("has no effect until `disabled: false` is set beside it");
    }
    let window = window.duration()?.unwrap_or(DEFAULT_MIN_WINDOW);
    Ok(is_enabled(trigger, false)?.then_some(window))
}
