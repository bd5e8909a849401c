//! Decide, apply, append: one group commit, with no thread or clock of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};

use penstock_engine::{Command, Record, Refusal, State, Timestamp, decide};
use penstock_store::Log;

use crate::life::panic_message;

pub(crate) struct Writer<L> {
    state: State,
    log: L,
}

impl<L: Log> Writer<L> {
    pub(crate) fn new(state: State, log: L) -> Self {
        Self { state, log }
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    /// An answer for each command, all made durable by one sync. After an error the state is
    /// ahead of the log, and the writer must not be used again.
    pub(crate) fn commit(
        &mut self,
        commands: Vec<Command>,
        now: Timestamp,
    ) -> Result<Vec<Result<Vec<Record>, Refusal>>, penstock_store::Error> {
        let answers: Vec<_> = commands.into_iter().map(|command| self.take(command, now)).collect();
        let records: Vec<_> = answers.iter().flatten().flatten().cloned().collect();
        if !records.is_empty() {
            self.log.append(&records)?;
        }
        Ok(answers)
    }

    fn take(&mut self, command: Command, now: Timestamp) -> Result<Vec<Record>, Refusal> {
        // `decide` changes nothing, so surviving its panic is safe. One in `apply` below is not
        // caught: it ends the journal before an event that cannot be replayed is written.
        let records = catch_unwind(AssertUnwindSafe(|| decide(&self.state, command, now)))
            .map_err(|panic| Refusal::Panicked(panic_message(&*panic)))??;
        records.iter().for_each(|record| self.state.apply(record));
        Ok(records)
    }
}
