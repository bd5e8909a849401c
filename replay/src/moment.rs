//! What the engine knew, and what it owed, just after any event.

use penstock_engine::{Application, Seq, State, Timestamp, due, why};
use penstock_store::{Error, History};
use serde_json::{Value, json};

/// The state after an event, and that event's time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub state: State,
    pub time: Timestamp,
}

/// Replays the log up to and including event `at`, or to its end. It runs `apply` alone, so the
/// answer is what happened, whatever today's rules would decide.
pub fn state_at(history: &History, at: Option<Seq>) -> Result<Moment, Error> {
    let last = history.last_seq();
    let seq = at.unwrap_or(last);
    if seq > last {
        return Err(Error::PastTheEnd { seq, last });
    }
    let mut moment = Moment::default();
    for (_, record) in (1..=seq).zip(history.records(1)) {
        let record = record?;
        moment.state.apply(&record);
        moment.time = record.time;
    }
    Ok(moment)
}

impl Moment {
    /// `{seq, time, repositories, applications}`, with both lists in order of name.
    pub fn to_json(&self) -> Value {
        let repositories = (self.state.repositories.iter())
            .map(|(id, known)| json!({ "id": id, "head": known.head, "files": known.files }));
        let mut applications: Vec<_> = self.state.applications.values().collect();
        applications.sort_by_key(|application| &application.name);
        json!({
            "seq": self.state.seq,
            "time": self.time,
            "repositories": Value::from_iter(repositories),
            "applications": Value::from_iter(applications.iter().map(|one| self.application(one))),
        })
    }

    /// All of its state, and what followed from that at the time.
    fn application(&self, application: &Application) -> Value {
        let deployed = application.deployed.as_ref();
        let mut json = json!(application);
        json["deployedCommit"] = json!(deployed.map(|deployed| &deployed.revision.commit.hash));
        json["behind"] = json!(application.is_behind());
        json["due"] = json!(due(application, self.time));
        json["why"] = json!(why(application, self.time));
        json
    }
}
