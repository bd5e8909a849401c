//! Keeps each plugin running: launches it, checks that it answers, and replaces it when it does
//! not. A new process starts only when nothing is left of the one before.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use futures_util::FutureExt;
use futures_util::future::join;
use tracing::Instrument;

use super::launch::Process;
use super::plugin::Phase;
use super::{CallError, Instance, Plugin, keeper};
use crate::Services;
use crate::life::{Backoff, Life, Task, blocking};
use crate::planner::remind;

/// A plugin may download its tools before it listens.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A death is noticed at once; this is only for a plugin that hangs.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);

pub(crate) struct PluginManager {
    services: Arc<Services>,
    life: Life,
    /// Dropping one closes its keeper's lifeline, and the keeper stops the plugin.
    tended: Vec<Task>,
}

impl PluginManager {
    pub(crate) fn new(services: Arc<Services>, life: Life) -> Self {
        Self { services, life, tended: Vec::new() }
    }
}

impl Actor for PluginManager {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        for plugin in self.services.plugins.all() {
            let span = tracing::info_span!("plugin", id = plugin.name());
            let tending = tend(self.services.clone(), plugin.clone());
            self.tended.push(self.life.spawn(tending.instrument(span)));
        }
    }
}

async fn tend(services: Arc<Services>, plugin: Arc<Plugin>) {
    let enter = |phase| plugin.state.send_modify(|state| state.phase = phase);
    if let Some(obstacle) = plugin.obstacle().filter(|_| !plugin.on_demand) {
        tracing::warn!("{obstacle}; until then its applications cannot be deployed");
    }
    let mut backoff = Backoff::default();
    let mut pause = None;
    loop {
        enter(Phase::Draining);
        let (lock, grace) = (plugin.lock.clone(), plugin.settings.stop_grace);
        if let Err(error) = blocking(move || keeper::clear(&lock, grace)).await {
            // The keeper will meet the same error, and so launch nothing.
            tracing::warn!("cannot use {}: {error}", plugin.lock.display());
        }
        plugin.state.send_modify(|state| state.cleared = state.launched + 1);

        let due = async {
            match pause {
                Some(pause) => tokio::time::sleep(pause).await,
                None => plugin.wanted.cancelled().await,
            }
        };
        enter(if pause.is_some() { Phase::Down } else { Phase::Dormant });
        tokio::select! {
            biased;
            () = services.stopping.cancelled() => return enter(Phase::Stopped),
            () = due => {}
        }

        let launched = Instant::now();
        if let Some(error) = run(&services, &plugin).await {
            let error = services.storable(&error);
            tracing::warn!("{error}; it will be started again");
            plugin.state.send_modify(|state| {
                state.last_error = Some(error);
                state.absent_since.get_or_insert_with(Instant::now);
            });
        }
        pause = Some(backoff.after(launched.elapsed()));
    }
}

/// One launch, to its end. Gives the cause, unless that is the daemon's own shutdown.
async fn run(services: &Arc<Services>, plugin: &Arc<Plugin>) -> Option<String> {
    plugin.state.send_modify(|state| {
        state.phase = Phase::Starting;
        state.launched += 1;
        state.absent_since.get_or_insert_with(Instant::now);
    });
    let launch = plugin.state.borrow().launched;
    let mut process = match Process::launch(services, plugin, launch).await {
        Ok(process) => process,
        Err(error) => return Some(error),
    };
    let greeting = process.greet();
    let serving = async {
        let late = |_| format!("it did not listen within {START_TIMEOUT:?}");
        let greeted = tokio::time::timeout(START_TIMEOUT, greeting).await.map_err(late)?;
        let (instance, stages) = greeted.map_err(|error| format!("it does not answer: {error}"))?;
        serve(services, plugin, Arc::new(instance), stages).await
    };
    let complaint = tokio::select! {
        served = serving => served.err(),
        () = process.exited() => None,
        () = services.stopping.cancelled() => None,
    };
    plugin.state.send_modify(|state| state.phase = Phase::Draining);
    let ending = process.stop().await;
    (!services.is_stopping()).then(|| complaint.unwrap_or(ending))
}

/// Offers the process for use until it is retired or stops answering.
async fn serve(
    services: &Services,
    plugin: &Plugin,
    instance: Arc<Instance>,
    stages: Vec<String>,
) -> Result<(), String> {
    // However this ends, and even if it is dropped, callers learn that the process is going.
    let _retire = instance.retiring.clone().drop_guard();
    tracing::info!("ready, with stages {}", stages.join(", "));
    plugin.remember(&stages);
    plugin.state.send_modify(|state| {
        state.phase = Phase::Ready(instance.clone());
        state.stages = Some(stages);
        state.absent_since = None;
    });
    let probing = async {
        loop {
            tokio::time::sleep(PROBE_INTERVAL).await;
            if let Err(CallError::Failed(cause)) = instance.stages().await {
                return Err(format!("it stopped answering: {cause}"));
            }
        }
    };
    let relaying = join(plugin.nudges.relay(&instance), remind(services, plugin.name(), &instance));
    let relaying = relaying.then(|_| std::future::pending());
    tokio::select! {
        complaint = probing => complaint,
        never = relaying => never,
        () = instance.retiring.cancelled() => Ok(()),
    }
}
