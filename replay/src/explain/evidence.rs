//! What the story quotes from beside the log.

use std::collections::{HashMap, VecDeque};

use penstock_engine::{Deployment, Event, Outcome, Progress, Record, Seq};
use penstock_store::export::{Item, Selection};

use super::Step;
use crate::describe::count;
use crate::{Error, Recording};

/// Enough to hold the error, and few enough to keep the story on a screen.
const LINES_MAX: usize = 10;
const LINE_CHARS_MAX: usize = 500;

/// Gives the step that ended an attempt badly that attempt's last lines. One still running has
/// them at its start.
pub(super) fn quote_output(
    recording: &Recording,
    deployment: &Deployment,
    events: &[Record],
    steps: &mut [Step],
) -> Result<(), Error> {
    let mut tails = HashMap::new();
    for record in events {
        let run = |stage| deployment.stage(stage).map(|(_, run)| run.clone()).unwrap_or_default();
        let attempt = match record.event {
            Event::StageInterrupted { stage, attempt, .. } => (stage, attempt),
            Event::StageFinished {
                stage,
                outcome: Outcome::Failed(_) | Outcome::TimedOut | Outcome::Cancelled,
                ..
            } => (stage, run(stage).attempt),
            Event::StageStarted { stage, attempt, .. }
                if run(stage).progress == Progress::Running && run(stage).attempt == attempt =>
            {
                (stage, attempt)
            }
            _ => continue,
        };
        tails.entry(attempt).or_insert((record.seq, 0, VecDeque::new()));
    }
    let Some(last) = events.last().filter(|_| !tails.is_empty()) else { return Ok(()) };
    for line in recording.output(deployment.id, last) {
        let line = line?;
        if let Some((_, printed, tail)) = tails.get_mut(&(line.stage, line.attempt)) {
            *printed += 1;
            tail.push_back(line.text);
            if tail.len() > LINES_MAX {
                tail.pop_front();
            }
        }
    }
    for (seq, printed, tail) in tails.into_values() {
        let lead = match printed {
            0 => "No output of it is recorded.".to_owned(),
            1..=LINES_MAX => "It printed:".to_owned(),
            _ => format!("The last {LINES_MAX} of the {printed} lines that it printed:"),
        };
        quote(steps, seq, lead, tail.iter().map(String::as_str));
    }
    Ok(())
}

/// Gives the drift that a repair answers the start of its diff.
pub(super) fn quote_drift(
    recording: &Recording,
    causes: &[Record],
    steps: &mut [Step],
) -> Result<(), Error> {
    for Record { seq, event, .. } in causes {
        if !matches!(event, Event::DriftChanged { drift, .. } if drift.diff.is_some()) {
            continue;
        }
        let wanted = Selection {
            first_seq: *seq,
            last_seq: *seq,
            application: None,
            deployment: None,
            plugin_data: false,
        };
        match recording.items(wanted).nth(1).transpose()? {
            Some(Item::Blob(_, Ok(bytes))) => {
                let diff = String::from_utf8_lossy(&bytes);
                let lead = format!("The difference, in {}:", count(diff.lines().count(), "line"));
                quote(steps, *seq, lead, diff.lines().take(LINES_MAX));
            }
            Some(Item::Blob(_, Err(why))) => {
                quote(steps, *seq, format!("The difference is lost: {why}."), [].into_iter());
            }
            _ => {}
        }
    }
    Ok(())
}

fn quote<'a>(steps: &mut [Step], seq: Seq, lead: String, lines: impl Iterator<Item = &'a str>) {
    let shorten = |line: &str| match line.char_indices().nth(LINE_CHARS_MAX) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    };
    if let Some(step) = steps.iter_mut().find(|step| step.seq == seq) {
        step.details.push(lead);
        step.output = lines.map(shorten).collect();
    }
}
