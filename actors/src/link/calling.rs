//! Making a call, and what follows if it fails: another try, or a record that it never will work.

use std::sync::Arc;
use std::time::Duration;

use penstock_control_plane::{Call, Failure, Trouble, api};
use penstock_engine::Command;
use penstock_store::digest;

use super::status::{LINK, Problem};
use super::{Link, LinkTrouble, announcer};
use crate::Services;

/// A report that fails this often in a row, while the control plane is well, is itself the cause.
/// PipeCD answers "internal" to some that it can never store.
const TRIES_MAX: u32 = 8;

/// The same, for a refusal. One is no proof: a gateway may have come right just after it.
const REFUSALS_MAX: u32 = 2;

/// The reports that PipeCD keeps in its file store, which can fail while its database works.
const FILED: [&str; 3] = [
    api::ReportApplicationLiveState::METHOD,
    api::ReportCommandHandled::METHOD,
    api::ReportStageLogsFromLastCheckpoint::METHOD,
];

/// The pause after a failure doubles from a second, up to this many `commandSyncInterval`s.
const PAUSE_INTERVALS_MAX: u32 = 12;

/// In the data directory: the digest of the last token that worked. The control plane gives one
/// answer to a wrong key and to a disabled piped, and only this tells them apart.
const ACCEPTED_FILE: &str = "control-plane-accepted";

#[derive(Clone)]
pub(super) struct Caller {
    pub(super) services: Arc<Services>,
    pub(super) link: Arc<Link>,
}

impl Caller {
    pub(super) fn new(services: &Arc<Services>) -> Option<Self> {
        Some(Self { services: services.clone(), link: services.link.clone()? })
    }

    /// One try. Only a failure of the link as a whole shows in the status.
    pub(super) async fn call<C: Call>(&self, request: C) -> Result<C::Reply, Failure> {
        let token = self.token();
        let result = self.link.client.call(&token, request).await;
        match &result {
            Ok(_) => self.accepted(C::METHOD, &token),
            Err(failure @ Failure::Link(..)) => self.show(LINK, failure),
            Err(Failure::Call(..)) => {}
        }
        result
    }

    /// One try at a question that should always have an answer.
    pub(super) async fn ask<C: Call>(&self, request: C) -> Result<C::Reply, Failure> {
        self.call(request).await.inspect_err(|failure| {
            if matches!(failure, Failure::Call(..)) {
                self.show(C::METHOD, failure);
            }
        })
    }

    /// Tries until it is taken or dropped, and says whether it was taken.
    pub(super) async fn deliver<C: Call>(&self, about: &str, request: C) -> bool {
        self.persist(C::METHOD, about, || self.call(request.clone())).await.is_some()
    }

    /// The same, for an `attempt` that knows which refusals mean that it is done already. `None`
    /// if it was dropped.
    pub(super) async fn persist<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        method: &'static str,
        about: &str,
        attempt: impl Fn() -> F,
    ) -> Option<T> {
        let (mut failures, mut own_failures, mut refusals) = (0, 0, 0);
        loop {
            let failure = match attempt().await {
                Ok(reply) => {
                    self.link.ledger.lock().answered(method);
                    return Some(reply);
                }
                Err(failure) => failure,
            };
            let is_own = self.is_own_fault(method, &failure).await;
            own_failures = if is_own { own_failures + 1 } else { 0 };
            refusals = if is_own && failure.is_final() { refusals + 1 } else { 0 };
            if refusals >= REFUSALS_MAX || own_failures >= TRIES_MAX {
                self.give_up(method, about, &failure.to_string()).await;
                return None;
            }
            if refusals == 0 {
                if matches!(failure, Failure::Call(..)) {
                    self.show(method, &failure);
                }
                failures += 1;
                tokio::time::sleep(self.pause(failures)).await;
            }
        }
    }

    /// One try, for what may be out of date by the next. Says whether that settles it.
    pub(super) async fn offer<C: Call>(&self, about: &str, request: C) -> Result<bool, Failure> {
        match self.consult(request).await? {
            Ok(_) => Ok(true),
            Err(failure) if failure.is_final() => {
                self.give_up(C::METHOD, about, &failure.to_string()).await;
                Ok(true)
            }
            Err(_) => Ok(false),
        }
    }

    /// Asks, and tells the control plane's own trouble (outer) from this request's (inner).
    pub(super) async fn consult<C: Call>(
        &self,
        request: C,
    ) -> Result<Result<C::Reply, Failure>, Failure> {
        let mut refusals = 0;
        loop {
            let failure = match self.ask(request.clone()).await {
                Ok(reply) => return Ok(Ok(reply)),
                Err(failure) => failure,
            };
            if !self.is_own_fault(C::METHOD, &failure).await {
                return Err(failure);
            }
            refusals += 1;
            if !failure.is_final() || refusals >= REFUSALS_MAX {
                return Ok(Err(failure));
            }
        }
    }

    /// No report must be lost to a proxy that denies everything, a database that is down or takes
    /// no writes, or a file store that is down. Each is tried with a call that changes nothing.
    async fn is_own_fault(&self, method: &str, failure: &Failure) -> bool {
        let Failure::Call(..) = failure else { return false };
        if self.ask(api::ListUnhandledCommands {}).await.is_err() {
            return false;
        }
        let was_answered =
            |result: Result<(), Failure>| result.err().is_none_or(|it| it.is_final());
        failure.is_final()
            || (was_answered(self.call(announcer::meta(&self.services)).await.map(drop))
                && (!FILED.contains(&method) || was_answered(self.read_a_file().await)))
    }

    /// One that is not there, so a file store that works says "not found".
    async fn read_a_file(&self) -> Result<(), Failure> {
        let state = self.services.journal.state();
        let Some((_, any)) = state.link.current().next() else { return Ok(()) };
        let (application_id, name) = (any.assignment.id.clone(), "penstock".to_owned());
        let (plugin_name, key) = (name.clone(), name);
        self.call(api::GetApplicationSharedObject { application_id, plugin_name, key }).await
    }

    pub(super) async fn give_up(&self, method: &'static str, about: &str, cause: &str) {
        let report = self.services.storable(&format!("{method} of {about}"));
        let cause = self.services.storable(cause);
        self.link.ledger.lock().refused(method, format!("{report} was dropped: {cause}"));
        self.services.journal.report(Command::DropReport { report, cause }).await;
    }

    pub(super) fn pause(&self, failures: u32) -> Duration {
        let interval = self.services.piped().agent.command_interval;
        let doubled = 2_u32.saturating_pow(failures.saturating_sub(1));
        let first = interval.min(Duration::from_secs(1));
        first.saturating_mul(doubled).min(interval.saturating_mul(PAUSE_INTERVALS_MAX))
    }

    pub(super) fn explain(&self, failure: &Failure) -> Problem {
        let (trouble, detail) = match failure {
            Failure::Link(Trouble::Unreachable, cause) => (LinkTrouble::Unreachable, cause.clone()),
            Failure::Link(Trouble::Certificate, cause) => {
                (LinkTrouble::BadCertificate, cause.clone())
            }
            Failure::Link(Trouble::Key, _) if self.was_accepted() => (
                LinkTrouble::Disabled,
                "it accepted the same key before; its database may also be down".to_owned(),
            ),
            Failure::Link(Trouble::Key, _) => {
                let advice = "check the key, projectID and pipedID, and that the piped is enabled";
                (LinkTrouble::WrongKey, format!("it has not accepted this one yet; {advice}"))
            }
            Failure::Call(..) => (LinkTrouble::Failing, failure.to_string()),
        };
        let (agent, address) = (&self.link.agent, self.link.client.address());
        let message = format!("{} ({agent} at {address}): {detail}", trouble.headline());
        Problem { trouble, message: self.services.storable(&message) }
    }

    fn show(&self, method: &'static str, failure: &Failure) {
        let mut problem = self.explain(failure);
        if method != LINK {
            problem.message += &format!(", in {method}");
        }
        self.link.ledger.lock().failed(method, problem);
    }

    /// Read at each call, so that a reload brings in a new key.
    fn token(&self) -> String {
        let piped = self.services.piped();
        let key = piped.agent.key.as_deref().unwrap_or_default();
        format!("{},{},{key}", piped.project_id, piped.piped_id)
    }

    fn accepted(&self, method: &'static str, token: &str) {
        let (mut ledger, digest) = (self.link.ledger.lock(), digest(token.as_bytes()));
        ledger.answered(method);
        if ledger.accepted.as_ref() != Some(&digest) {
            // If it is lost, all that suffers is the wording of an error.
            let _ = std::fs::write(self.services.data_dir.join(ACCEPTED_FILE), &digest);
            ledger.accepted = Some(digest);
        }
    }

    fn was_accepted(&self) -> bool {
        let kept = std::fs::read_to_string(self.services.data_dir.join(ACCEPTED_FILE));
        kept.is_ok_and(|kept| kept == digest(self.token().as_bytes()))
    }
}
