//! One function on one target while a stage runs: the writes and waits that stages are made of.
//!
//! Only pauses are cut short by a cancellation. A write that was abandoned could land after the
//! rollback had looked.

use std::time::Duration;

use anyhow::{bail, ensure};
use aws_sdk_lambda::types::FunctionCode;
use penstock_aws::tags::Tags;
use penstock_sdk::{Result, Stage, Target};
use penstock_serverless::{Wait, record};
use serde::{Deserialize, Serialize};

use crate::Lambda;
use crate::alias::Routing;
use crate::api::Api;
use crate::function::{Condition, Function};
use crate::settings::Settings;

/// How long a new role, or a new function, may take to be known throughout AWS.
const PROPAGATION: Duration = Duration::from_secs(30);

pub(crate) struct Site<'a> {
    pub(crate) stage: &'a Stage<Lambda>,
    pub(crate) target: &'a Target<Lambda>,
    pub(crate) api: Api,
    pub(crate) name: String,
}

/// What a deployment found, saved before its first write, and how far it has come.
#[derive(Deserialize, Serialize)]
pub(crate) struct Record {
    pub(crate) function: String,
    pub(crate) alias: String,
    pub(crate) found: Option<Function>,
    pub(crate) routing: Option<Routing>,
    /// A version that has the zip which was found, and which Lambda can give back.
    pub(crate) keeper: Option<String>,
    /// Those that the deployment sets.
    pub(crate) tags: Tags,
    /// Set once `$LATEST` is as the manifest wants it. Another update, even one that changes
    /// nothing, could have a second version published.
    pub(crate) code_sha256: Option<String>,
    pub(crate) version: Option<String>,
}

impl Record {
    pub(crate) async fn load(
        stage: &Stage<Lambda>,
        target: &Target<Lambda>,
    ) -> Result<Option<Self>> {
        record::load(stage, target).await
    }
}

impl Site<'_> {
    pub(crate) async fn save(&self, found: &Record) -> Result<()> {
        record::save(self.stage, self.target, found).await
    }

    pub(crate) async fn say(&self, text: impl AsRef<str>) {
        self.stage.log().info(format!("{}: {}", self.target.name(), text.as_ref())).await;
    }

    pub(crate) async fn configure(&self, settings: &Settings, live: &Settings) -> Result<Function> {
        let settings = &settings.changing(live);
        self.say(format!("updating the settings of {}", self.name)).await;
        self.insist(|| self.api.configure(&self.name, settings)).await?;
        self.existing(None).await
    }

    pub(crate) async fn upload(
        &self,
        settings: &Settings,
        code: &FunctionCode,
    ) -> Result<Function> {
        self.say(format!("updating the code of {}", self.name)).await;
        self.insist(|| self.api.upload(&self.name, settings, code)).await?;
        self.existing(None).await
    }

    /// Ends when the split is in force. An alias with provisioned concurrency keeps its traffic on
    /// the old version until the new one is warm, and for good if that cannot start.
    pub(crate) async fn route(&self, alias: &str, routing: &Routing) -> Result<()> {
        self.insist(|| self.api.route(&self.name, alias, routing)).await?;
        let mut wait = self.wait(format!("alias {alias} of {} to send {routing}", self.name))?;
        loop {
            match self.api.alias(&self.name, alias).await?.map(|it| it.routing) {
                Some(live) if live.amounts_to(routing) => break,
                Some(live) => wait.pause(&format!("it sends {live}")).await?,
                None => wait.pause("Lambda does not know it").await?,
            }
        }
        self.say(format!("alias {alias} of {} sends {routing}", self.name)).await;
        Ok(())
    }

    /// Makes a write again for as long as its refusal is one that passes.
    pub(crate) async fn insist<T, F: Future<Output = Result<T>>>(
        &self,
        write: impl Fn() -> F,
    ) -> Result<T> {
        let mut wait = self.wait(format!("Lambda to accept a change to {}", self.name))?;
        loop {
            self.stage.cancellation().check()?;
            let error = match write().await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            let passes = error.downcast_ref::<penstock_aws::Error>().is_some_and(|error| {
                let is_about_role = error.is("InvalidParameterValueException")
                    && ["cannot be assumed", "execution role does not have permissions"]
                        .iter()
                        .any(|words| error.to_string().contains(words));
                error.is("ResourceConflictException")
                    || error.is("PreconditionFailedException")
                    || is_about_role && wait.elapsed() < PROPAGATION.min(wait.limit())
            });
            if !passes {
                return Err(error);
            }
            wait.pause(&error.to_string()).await?;
        }
    }

    /// The function or a version, once Lambda has finished with it for better or worse.
    pub(crate) async fn settled(&self, version: Option<&str>) -> Result<Option<Function>> {
        let mut wait = self.wait(format!("{} to be ready", self.label(version)))?;
        loop {
            match self.api.function(&self.name, version).await? {
                Some(Function { condition: Condition::Busy(why), .. }) => wait.pause(&why).await?,
                settled => return Ok(settled),
            }
        }
    }

    /// The same, for one that has just been written.
    pub(crate) async fn existing(&self, version: Option<&str>) -> Result<Function> {
        let mut wait = self.wait(format!("{} to appear", self.label(version)))?;
        loop {
            if let Some(function) = self.settled(version).await? {
                return Ok(function);
            }
            ensure!(wait.elapsed() < PROPAGATION, "{} has been deleted", self.label(version));
            wait.pause("Lambda does not know it").await?;
        }
    }

    pub(crate) fn ensure_works(&self, function: &Function, version: Option<&str>) -> Result<()> {
        match &function.condition {
            Condition::Failed(why) => bail!("{} failed: {why}", self.label(version)),
            _ => Ok(()),
        }
    }

    fn label(&self, version: Option<&str>) -> String {
        match version {
            Some(version) => format!("version {version} of {}", self.name),
            None => format!("function {}", self.name),
        }
    }

    fn wait(&self, what: String) -> Result<Wait<'_, Lambda>> {
        let limit = self.stage.application().source().config()?.input.ready_timeout();
        Ok(Wait::new(self.stage, self.target, what, limit))
    }
}
