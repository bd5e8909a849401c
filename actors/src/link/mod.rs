//! Makes the daemon an agent of a PipeCD control plane, while the local log stays the truth.
//!
//! What the control plane says is recorded before anything follows from it, and what it hears is
//! read from the log at a durable cursor. No deployment waits for either.

mod announcer;
mod assignments;
mod calling;
mod chain;
mod commands;
mod events;
mod files;
mod journey;
mod orphans;
mod output;
mod previews;
mod providers;
mod reporter;
mod states;
mod status;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use actix::prelude::*;
use parking_lot::Mutex;
use penstock_config::Piped;
use penstock_control_plane::{Client, Failure, Security, api};
use penstock_store::REPORTS_CURSOR;
use tokio_util::sync::CancellationToken;

use self::calling::Caller;
use self::commands::Commands;
use self::files::Files;
use self::status::Ledger;
pub use self::status::{LinkStatus, LinkTrouble};
use crate::Services;
use crate::life::{Life, Task, blocking};

/// What the link's tasks share. It outlives the actor.
pub(crate) struct Link {
    /// `PROJECT/PIPED`.
    pub(crate) agent: String,
    pub(crate) files: Files,
    client: Client,
    ledger: Mutex<Ledger>,
    /// As last listed, by the control plane's id.
    listed: Mutex<HashMap<String, api::Application>>,
    welcome: Mutex<api::Welcome>,
    restart: CancellationToken,
}

pub(crate) struct ControlPlaneLink {
    _tasks: Vec<Task>,
}

impl Actor for ControlPlaneLink {
    type Context = Context<Self>;
}

impl Link {
    pub(crate) fn new(piped: &Piped, security: Security) -> Option<Self> {
        Some(Self {
            agent: format!("{}/{}", piped.project_id, piped.piped_id),
            files: Files::default(),
            client: Client::new(piped.api_address.clone()?, security),
            ledger: Mutex::default(),
            listed: Mutex::default(),
            welcome: Mutex::default(),
            restart: CancellationToken::new(),
        })
    }
}

impl ControlPlaneLink {
    pub(crate) fn new(services: Arc<Services>, life: Life) -> Self {
        let tasks = Caller::new(&services).into_iter().flat_map(|caller| {
            [
                life.spawn(announcer::announce(caller.clone())),
                life.spawn(announcer::keep_alive(caller.clone())),
                life.spawn(listen(caller.clone(), life.clone())),
                life.spawn(reporter::run(caller)),
            ]
        });
        Self { _tasks: tasks.collect() }
    }

    /// Puts a new link's cursor at the end of the log, or forgets that of one that is gone, so
    /// that retention does not wait for it.
    pub(crate) async fn enrol(services: &Services) -> Result<(), String> {
        let (cursors, end) = (services.cursors.clone(), services.journal.state().seq);
        let is_linked = services.link.is_some();
        let enrolled = blocking(move || match cursors.all()?.get(REPORTS_CURSOR) {
            None if is_linked => cursors.advance(REPORTS_CURSOR, end),
            Some(cursor) if !is_linked => {
                tracing::warn!("the control plane will hear of nothing after event {}", cursor.seq);
                cursors.remove(REPORTS_CURSOR)
            }
            _ => Ok(()),
        });
        enrolled.await.map_err(|error| format!("cannot keep the control plane's place: {error}"))
    }
}

/// Asks what the control plane wants, for ever. One question that fails holds up no other.
async fn listen(caller: Caller, life: Life) {
    let (mut commands, mut failures) = (Commands::new(life), 0);
    let (mut listed_at, mut listing_failures) = (None::<Instant>, 0);
    let mut foreign_events = HashSet::new();
    loop {
        let agent = caller.services.piped().agent.clone();
        let round = async {
            let rest = match listing_failures {
                0 => agent.listing_interval,
                failures => caller.pause(failures),
            };
            if listed_at.is_none_or(|at| at.elapsed() >= rest) {
                let listed = survive(assignments::refresh(&caller).await)?;
                let taken = survive(events::take(&caller, &mut foreign_events).await)?;
                listing_failures = if listed && taken { 0 } else { listing_failures + 1 };
                listed_at = Some(Instant::now());
            }
            commands.take(&caller).await
        };
        failures = if round.await.is_ok() { 0 } else { failures + 1 };
        let pause = if failures == 0 { agent.command_interval } else { caller.pause(failures) };
        tokio::time::sleep(pause).await;
    }
}

/// Whether it worked, unless the link as a whole has failed.
fn survive(result: Result<(), Failure>) -> Result<bool, Failure> {
    match result {
        Err(failure @ Failure::Link(..)) => Err(failure),
        result => Ok(result.is_ok()),
    }
}

impl Services {
    /// `None` if the daemon has no control plane.
    pub fn link_status(&self) -> Option<LinkStatus> {
        let link = self.link.as_ref()?;
        Some(link.ledger.lock().status(self.storable(link.client.address()), &link.agent))
    }

    /// Ends when the control plane has asked for a restart, and that is recorded.
    pub async fn restart_requested(&self) {
        match &self.link {
            Some(link) => link.restart.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Makes one call that changes nothing, and says how that went.
    pub(crate) async fn try_link(self: &Arc<Self>) -> Option<(String, Result<String, String>)> {
        let caller = Caller::new(self)?;
        let found = match caller.call(api::ListUnhandledCommands {}).await {
            Ok(_) => Ok(format!("it accepts the key of {}", caller.link.agent)),
            Err(failure) => Err(caller.explain(&failure).message),
        };
        Some((caller.link.client.address().to_owned(), found))
    }
}
