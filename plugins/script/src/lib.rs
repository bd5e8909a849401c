//! The SCRIPT_RUN stage: runs a shell script, and another if the deployment is rolled back.

mod environment;
mod options;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use penstock_sdk::{Outcome, Pipeline, PlannedStage, Plugin, Result, Server, Shell, Stage, Stages};

use crate::options::Options;

const RUN: &str = "SCRIPT_RUN";
const ROLLBACK: &str = "SCRIPT_RUN_ROLLBACK";

/// The stages that this plugin runs.
pub const STAGES: &[&str] = &[RUN, ROLLBACK];

/// Runs the plugin. `args` leaves out the program's name.
pub fn main(args: Vec<OsString>) -> ExitCode {
    Server::new(Script, env!("CARGO_PKG_VERSION")).stages().run(args)
}

struct Script;

impl Plugin for Script {
    type Config = ();
    type TargetConfig = ();
    type ApplicationConfig = ();
}

impl Stages for Script {
    const STAGES: &[&str] = STAGES;

    async fn plan(&self, pipeline: &Pipeline) -> Result<Vec<PlannedStage>> {
        let mut planned = Vec::new();
        for stage in pipeline.stages() {
            ensure!(
                stage.name() != ROLLBACK,
                "{ROLLBACK} cannot be listed in a pipeline; give {RUN} the option onRollback"
            );
            let options: Options = stage.options()?;
            planned.push(stage.planned());
            if pipeline.wants_rollback() && options.on_rollback().is_some() {
                planned.push(stage.rollback(ROLLBACK));
            }
        }
        Ok(planned)
    }

    async fn execute(&self, stage: &Stage<Self>) -> Result<Outcome> {
        let options: Options = stage.options()?;
        let started = format!("started-{}", stage.index());
        if stage.name() == RUN {
            // Stored first, so that a script which fails or is cut off halfway is undone too.
            stage.plugin_metadata().put(&started, "_").await?;
            run(stage, &options, options.run()).await.context("the script failed")?;
        } else if let Some(script) = options.on_rollback()
            && stage.plugin_metadata().get(&started).await?.is_some()
        {
            run(stage, &options, script).await.context("the onRollback script failed")?;
        } else {
            stage.log().info("Nothing to undo: the script never started").await;
        }
        Ok(Outcome::Succeeded)
    }
}

async fn run(stage: &Stage<Script>, options: &Options, script: &str) -> Result<()> {
    stage.log().info(format!("$ {}\n", script.trim_end())).await;
    let variables = environment::describing(stage)?.into_iter().chain(options.env());
    let shell = Shell::new(script).directory(stage.application().source().directory());
    variables.fold(shell, |shell, (name, value)| shell.env(name, value)).run(stage).await
}
