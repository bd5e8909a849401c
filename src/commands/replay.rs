//! `penstock replay`: asks the daemon if it is running, and otherwise reads a copy of its log.

use std::collections::HashMap;

use anyhow::Result;
use penstock_engine::Seq;
use penstock_replay::{event_json, state_at};
use penstock_store::History;
use serde_json::Value;

use crate::Options;
use crate::client::Client;
use crate::output::{Table, short};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the events, oldest first
    Events,
    /// Show the state, as replaying the log gives it
    State {
        /// Stop after this event
        #[arg(long, value_name = "SEQ")]
        at: Option<Seq>,
    },
}

enum Source {
    Daemon(Client),
    Copy(History),
}

pub(crate) fn run(command: Command, options: &Options) -> Result<()> {
    let source = match options.data_dir() {
        Ok(directory) if options.address.is_none() && !directory.is_in_use() => {
            Source::Copy(History::open_copy(directory.path())?)
        }
        _ => Source::Daemon(Client::new(options)?),
    };
    match command {
        Command::Events => options.output.show(&source.events()?, |all, table| events(all, table)),
        Command::State { at } => options.output.show(&source.state(at)?, state),
    }
}

impl Source {
    fn events(&self) -> Result<Vec<Value>> {
        let client = match self {
            Self::Daemon(client) => client,
            Self::Copy(history) => {
                return history.records(1).map(|r| Ok(event_json(&r?))).collect();
            }
        };
        let mut all = Vec::new();
        loop {
            let page: Vec<Value> = client.get(&["events"], &[("from", all.len() + 1)])?;
            if page.is_empty() {
                return Ok(all);
            }
            all.extend(page);
        }
    }

    fn state(&self, at: Option<Seq>) -> Result<Value> {
        match self {
            Self::Daemon(client) => client.get(&["state"], &[("at", at)]),
            Self::Copy(history) => Ok(state_at(history, at)?.to_json()),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("-")
}

fn events(all: &[Value], table: &mut Table) {
    let mut names = HashMap::new();
    table.row(&[&"SEQ", &"TIME", &"APPLICATION", &"KIND", &"WHAT HAPPENED"]);
    for event in all {
        let [time, id, kind, summary] =
            ["time", "application", "kind", "summary"].map(|key| text(&event[key]));
        let name = names.entry(id).or_insert(text(&event["data"]["name"]));
        table.row(&[&event["seq"], &time, name, &kind, &summary]);
    }
}

fn state(state: &Value, table: &mut Table) {
    table.field("After event", format_args!("{}, at {}", state["seq"], text(&state["time"])));
    table.gap();
    table.row(&[&"APPLICATION", &"DEPLOYED", &"STATE"]);
    for application in state["applications"].as_array().into_iter().flatten() {
        let deployed = short(application["deployedCommit"].as_str());
        table.row(&[&text(&application["name"]), &deployed, &text(&application["why"])]);
    }
}
