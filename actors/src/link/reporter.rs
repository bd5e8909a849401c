//! The link's way along the log. It folds a state of its own, so however far behind it is, each
//! report shows things as they were. The cursor moves afterwards, so a crash repeats a report.
//!
//! Everything that writes to an application or a deployment goes from this one task: the control
//! plane rewrites whole records with no lock, and would lose one of two reports at once.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use penstock_control_plane::Failure;
use penstock_control_plane::api::{self, EventStatus};
use penstock_engine::{Application, Deployment, DeploymentId, Event, Receipt, Record, Seq, State};
use penstock_protocol::model::CommandStatus;
use penstock_store::{Error, REPORTS_CURSOR};

use super::calling::Caller;
use super::files::Told;
use super::journey::{Journey, is_on_hold};
use super::states::States;
use super::{LinkTrouble, events, orphans, status};
use crate::life::blocking;

const PAGE_EVENTS: usize = 512;

/// After the data directory could not be read or written.
const STORE_PAUSE: Duration = Duration::from_secs(5);

/// pipectl finds the deployment of its sync under this key.
const TRIGGERED_KEY: &str = "TriggeredDeploymentID";

struct Reporter {
    caller: Caller,
    /// As of the last event dealt with.
    state: State,
    journeys: HashMap<DeploymentId, Journey>,
    states: States,
    told: Told,
    /// The control plane may have unfinished deployments that nobody will finish.
    may_have_orphans: bool,
}

pub(super) async fn run(caller: Caller) {
    loop {
        let Err(error) = follow(&caller).await;
        let message = caller.services.storable(&format!("cannot follow the log: {error}"));
        let problem = status::Problem { trouble: LinkTrouble::Failing, message };
        caller.link.ledger.lock().failed(REPORTS_CURSOR, problem);
        tokio::time::sleep(STORE_PAUSE).await;
    }
}

async fn follow(caller: &Caller) -> Result<std::convert::Infallible, Error> {
    let services = caller.services.clone();
    let state = blocking(move || {
        let cursor = services.cursors.all()?.remove(REPORTS_CURSOR).unwrap_or_default();
        let current = services.journal.state();
        Ok::<_, Error>(match cursor.seq.max(services.history.first_seq() - 1) {
            seq if seq >= current.seq => State::clone(&current),
            seq => services.history.replay_to(seq)?.state,
        })
    });
    let (state, (journeys, states, told)) = (state.await?, Default::default());
    let mut reporter =
        Reporter { caller: caller.clone(), state, journeys, states, told, may_have_orphans: true };
    let (mut saved, mut looked_at, mut failures) = (reporter.state.seq, Instant::now(), 0);
    caller.link.ledger.lock().resumed(REPORTS_CURSOR, saved);
    loop {
        let (history, from) = (caller.services.history.clone(), reporter.state.seq + 1);
        let page: Result<Vec<_>, _> =
            blocking(move || history.records(from).take(PAGE_EVENTS).collect()).await;
        let page = page?;
        for record in &page {
            if reporter.report(record).await? {
                saved = reporter.save().await?;
            }
            caller.link.ledger.lock().seq = record.seq;
        }
        let interval = caller.services.piped().agent.command_interval;
        let interval = interval.max(caller.pause(failures));
        if page.len() < PAGE_EVENTS
            && (looked_at.elapsed() >= interval || reporter.states.is_cut_short)
        {
            if saved < reporter.state.seq {
                saved = reporter.save().await?;
            }
            reporter.report_output().await?;
            failures = if reporter.report_the_present().await.is_ok() { 0 } else { failures + 1 };
            looked_at = Instant::now();
        } else {
            let rest = interval.saturating_sub(looked_at.elapsed());
            let _ = tokio::time::timeout(rest, caller.services.journal.passed(reporter.state.seq))
                .await;
        }
    }
}

impl Reporter {
    async fn save(&self) -> Result<Seq, Error> {
        let (cursors, seq) = (self.caller.services.cursors.clone(), self.state.seq);
        blocking(move || cursors.advance(REPORTS_CURSOR, seq)).await.map(|()| seq)
    }

    /// Whether there was anything to say.
    async fn report(&mut self, record: &Record) -> Result<bool, Error> {
        let before = record.event.deployment().and_then(|id| self.state.unfinished(id));
        let before = before.map(|(_, deployment)| deployment.clone());
        self.state.apply(record);
        match &record.event {
            Event::ApplicationAssigned { .. } => self.may_have_orphans = true,
            Event::OrderReceived { id, receipt } => {
                return Ok(self.answer(id, receipt, record).await);
            }
            Event::EventHandled { id, .. } => {
                let finished = self.state.registrations.finished.back().filter(|it| it.id == *id);
                let mut receipts = self.state.link.receipts.iter();
                let order = receipts.find(|(_, it)| **it == Receipt::Registered(*id));
                let outcome = finished.zip(order).and_then(|(it, (id, _))| events::outcome(id, it));
                if let Some(outcome) = outcome {
                    self.caller.deliver(&format!("event {id}"), outcome).await;
                    return Ok(true);
                }
            }
            _ => {}
        }
        let was_on_hold = before.as_ref().is_some_and(is_on_hold);
        let Some(deployment) = Deployment::after(before, record) else { return Ok(false) };
        let Some(journey) =
            Self::journey(&mut self.journeys, &self.caller, &self.state, &deployment)
        else {
            return Ok(false);
        };
        let application = self.state.application(deployment.application);
        let said = journey.report(&deployment, application.map(|it| &**it), record).await?;
        if is_on_hold(&deployment) != was_on_hold {
            journey.report_hold(&deployment).await;
        }
        if deployment.status().is_final() {
            self.journeys.remove(&deployment.id);
        }
        Ok(said)
    }

    /// `None` for a deployment that began before its application was assigned.
    fn journey<'a>(
        journeys: &'a mut HashMap<DeploymentId, Journey>,
        caller: &Caller,
        state: &State,
        deployment: &Deployment,
    ) -> Option<&'a mut Journey> {
        let assigned = state.link.assigned.get(&deployment.application);
        let assigned = assigned.filter(|it| it.since <= deployment.created_at)?;
        let begin = || Journey::new(caller.clone(), assigned.assignment.clone(), deployment);
        Some(journeys.entry(deployment.id).or_insert_with(begin))
    }

    async fn answer(&self, id: &str, receipt: &Receipt, record: &Record) -> bool {
        let (status, note) = match receipt {
            Receipt::Registered(_) => return false,
            Receipt::EventRefused(cause) => {
                let failure =
                    events::report(id.to_owned(), EventStatus::EventFailure, cause.clone());
                self.caller.deliver(&format!("event {id}"), failure).await;
                return true;
            }
            Receipt::Done => (CommandStatus::CommandSucceeded, None),
            Receipt::Triggered(it) => {
                (CommandStatus::CommandSucceeded, Some((TRIGGERED_KEY, it.to_string())))
            }
            Receipt::Refused(cause) => {
                (CommandStatus::CommandFailed, Some(("Reason", cause.clone())))
            }
        };
        let handled = api::ReportCommandHandled {
            command_id: id.to_owned(),
            status: status.into(),
            metadata: note.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
            handled_at: record.time.as_seconds(),
            output: Vec::new(),
        };
        self.caller.deliver(&format!("command {id}"), handled).await;
        true
    }

    /// Of the stages that are running.
    async fn report_output(&mut self) -> Result<(), Error> {
        let Self { caller, state, journeys, .. } = self;
        let under_way = state.applications.values().map(|it| &**it).filter_map(Application::active);
        for deployment in under_way.collect::<Vec<_>>() {
            if let Some(journey) = Self::journey(journeys, caller, state, deployment) {
                journey.report_progress(deployment).await?;
            }
        }
        Ok(())
    }

    /// What has no history worth telling: only the newest is sent.
    async fn report_the_present(&mut self) -> Result<(), Failure> {
        self.states.is_cut_short = false;
        if self.state.link.agent.as_ref() != Some(&self.caller.link.agent) {
            return Ok(());
        }
        self.states.update(&self.caller, &self.state).await?;
        if !self.states.is_cut_short {
            self.told.update(&self.caller, &self.state).await?;
        }
        if self.may_have_orphans {
            orphans::end(&self.caller, &self.state).await?;
            self.may_have_orphans = false;
        }
        Ok(())
    }
}
