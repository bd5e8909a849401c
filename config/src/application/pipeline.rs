//! An application's pipeline, and which commits ask for it.

use std::time::Duration;

use regex::Regex;
use serde_json::{Value as Json, json};

use crate::field::Field;
use crate::patterns::{Patterns, regex_cause};
use crate::problem::Result;
use crate::section::Section;

const DEFAULT_STAGE_TIMEOUT: Duration = Duration::from_hours(6);

/// One entry of `spec.pipeline.stages`.
#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub desc: String,
    pub timeout: Duration,
    /// The plugin's options as JSON; `{}` when there are none.
    pub with: Vec<u8>,
    pub skip_on: SkipOn,
    pub on_interrupt: OnInterrupt,
}

/// When a stage is skipped. Either condition is enough.
#[derive(Clone, Debug, Default)]
pub struct SkipOn {
    /// The commit's subject starts with one of these.
    pub commit_message_prefixes: Vec<String>,
    /// Every changed file matches.
    pub paths: Patterns,
}

/// What becomes of a stage that a crash or a restart cut off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnInterrupt {
    /// It runs again.
    #[default]
    Retry,
    Fail,
    /// It waits for a person to decide.
    Hold,
}

/// Lets a commit's subject choose between the pipeline and a quick sync.
#[derive(Clone, Debug, Default)]
pub struct CommitMatcher {
    pipeline: Option<Regex>,
    quick_sync: Option<Regex>,
}

impl Stage {
    pub(super) fn read(stage: &Section) -> Result<Self> {
        stage.without_effect(&["id"]);
        let (with, skip_on) = (stage.get("with"), stage.get("skipOn"));
        let options = with.settings()?;
        if options.get("skipOn").is_some() && !skip_on.is_set() {
            with.warn("holds `skipOn`, which has no effect there; put it beside `with`");
        }
        let endings = [OnInterrupt::Retry, OnInterrupt::Fail, OnInterrupt::Hold];
        let on_interrupt = stage.get("onInterrupt").one_of(&endings.map(|e| (e.name(), e)))?;
        Ok(Self {
            name: stage.require("name")?.required_text()?,
            desc: stage.get("desc").text()?.unwrap_or_default(),
            timeout: stage.get("timeout").nonzero_duration()?.unwrap_or(DEFAULT_STAGE_TIMEOUT),
            with: options.to_string().into_bytes(),
            skip_on: skip_on.section(SkipOn::read)?,
            on_interrupt: on_interrupt.unwrap_or_default(),
        })
    }
}

impl SkipOn {
    fn read(skip_on: &Section) -> Result<Self> {
        Ok(Self {
            commit_message_prefixes: skip_on.get("commitMessagePrefixes").texts()?,
            paths: Patterns::read(&skip_on.get("paths"))?,
        })
    }
}

impl OnInterrupt {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Fail => "fail",
            Self::Hold => "hold",
        }
    }
}

impl CommitMatcher {
    pub fn wants_pipeline(&self, subject: &str) -> bool {
        self.pipeline.as_ref().is_some_and(|regex| regex.is_match(subject))
    }

    pub fn wants_quick_sync(&self, subject: &str) -> bool {
        self.quick_sync.as_ref().is_some_and(|regex| regex.is_match(subject))
    }

    pub(super) fn read(matcher: &Section) -> Result<Self> {
        Ok(Self {
            pipeline: regex(&matcher.get("pipeline"))?,
            quick_sync: regex(&matcher.get("quickSync"))?,
        })
    }

    pub(super) fn to_json(&self) -> Json {
        json!({
            "pipeline": self.pipeline.as_ref().map_or("", Regex::as_str),
            "quickSync": self.quick_sync.as_ref().map_or("", Regex::as_str),
        })
    }
}

fn regex(field: &Field) -> Result<Option<Regex>> {
    let refuse =
        |error| field.problem(format!("is not a regular expression: {}", regex_cause(&error)));
    field.text()?.map(|text| Regex::new(&text).map_err(refuse)).transpose()
}
