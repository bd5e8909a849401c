//! An application's pipeline, and which commits ask for it.

use std::time::Duration;

use penstock_yaml::Written;
use regex::Regex;
use serde_json::{Value as Json, json};

use crate::field::Field;
use crate::patterns::{Patterns, regex_cause};
use crate::section::Section;

const DEFAULT_STAGE_TIMEOUT: Duration = Duration::from_hours(6);

/// One entry of `spec.pipeline.stages`.
#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub desc: String,
    pub timeout: Duration,
    /// The plugin's options; `{}` when there are none.
    pub(super) with: Json,
    pub(super) written: Written,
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
    /// A stage without a name is kept, so that the others keep their positions.
    pub(super) fn read(stage: &Section) -> Self {
        let name = stage.require("name").about("A stage that some plugin offers").required_text();
        let desc = stage.get("desc").about("What it is for").text().unwrap_or_default();
        let timeout =
            stage.get("timeout").about("For this stage").duration_or(DEFAULT_STAGE_TIMEOUT);
        let (with, skip_on) = (stage.get("with"), stage.get("skipOn"));
        let (options, written) = with.about("The stage's own [options](plugins.md)").settings();
        if options.get("skipOn").is_some() && !skip_on.is_set() {
            with.warn("holds `skipOn`, which has no effect there; put it beside `with`");
        }
        let skip_on = skip_on.section(SkipOn::read);
        let endings = [OnInterrupt::Retry, OnInterrupt::Fail, OnInterrupt::Hold];
        let on_interrupt = (stage.get("onInterrupt"))
            .about("After a crash or restart cuts it off: `retry`, `fail`, or `hold` for a person")
            .otherwise("`retry`")
            .one_of(&endings.map(|ending| (ending.name(), ending)))
            .unwrap_or_default();
        stage.without_effect("id", "");
        let name = name.unwrap_or_default();
        Self { name, desc, timeout, with: options, written, skip_on, on_interrupt }
    }

    /// The options as JSON, for a plugin that does or does not know how to read their spellings.
    pub fn options(&self, with_spellings: bool) -> Vec<u8> {
        let mut options = self.with.clone();
        if with_spellings && options.is_object() {
            self.written.attach(&mut options, "");
        }
        options.to_string().into_bytes()
    }
}

impl SkipOn {
    fn read(skip_on: &Section) -> Self {
        Self {
            commit_message_prefixes: (skip_on.get("commitMessagePrefixes"))
                .about("Skip if the commit's subject starts with one of these")
                .texts(),
            paths: Patterns::read(skip_on.get("paths").about("Skip if every changed file matches")),
        }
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

    pub(super) fn read(matcher: &Section) -> Self {
        let about = "A regular expression. A commit whose subject holds a match takes the pipeline";
        Self {
            pipeline: regex(matcher.get("pipeline").about(about)),
            quick_sync: regex(matcher.get("quickSync").about("The same, for a quick sync")),
        }
    }

    pub(super) fn to_json(&self) -> Json {
        json!({
            "pipeline": self.pipeline.as_ref().map_or("", Regex::as_str),
            "quickSync": self.quick_sync.as_ref().map_or("", Regex::as_str),
        })
    }
}

fn regex(field: &Field) -> Option<Regex> {
    let refuse =
        |error| field.refuse(format!("is not a regular expression: {}", regex_cause(&error)));
    Regex::new(&field.text()?).map_err(refuse).ok()
}
