//! Approvals and skips on their way from a person to a running stage.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use anyhow::Context;
use penstock_protocol::extensions::WatchStageCommandsRequest;
use penstock_protocol::extensions::command_service_client::CommandServiceClient;
use penstock_protocol::model::{self, command::Type};
use penstock_protocol::service::ListStageCommandsRequest;
use tonic::{Code, Status, Streaming};

use crate::stage::StageId;
use crate::{Host, Result};

/// The pause before asking again a host that cannot push commands, or has stopped doing so.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Something that a person asked of a stage. It is for the stage to act on it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// What they asked.
    pub kind: CommandKind,
    /// Who asked.
    pub user: String,
}

/// What a [`Command`] asks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommandKind {
    /// The stage has this person's approval.
    Approve,
    /// The stage should end as [`Skipped`](crate::Outcome::Skipped).
    Skip,
}

/// A stage's commands, each once and in order.
#[derive(Debug)]
pub struct Commands<'a> {
    host: &'a Host,
    id: &'a StageId,
    feed: Feed,
    seen: HashSet<String>,
    fresh: VecDeque<Command>,
}

#[derive(Debug)]
enum Feed {
    Unopened,
    Watching(Box<Streaming<model::Command>>),
    Polling,
}

impl<'a> Commands<'a> {
    pub(crate) fn new(host: &'a Host, id: &'a StageId) -> Self {
        Self { host, id, feed: Feed::Unopened, seen: HashSet::new(), fresh: VecDeque::new() }
    }

    /// Waits for the next command, for ever if need be. Dropping the future loses none, so it can
    /// go in a `select!` or a [`guard`](crate::Cancellation::guard).
    pub async fn next(&mut self) -> Result<Command> {
        loop {
            if let Some(command) = self.fresh.pop_front() {
                return Ok(command);
            }
            let received = self.receive().await;
            self.host.settle(received).context("cannot receive the stage's commands")?;
        }
    }

    async fn receive(&mut self) -> Result<(), Status> {
        let StageId { deployment: deployment_id, stage: stage_id } = self.id.clone();
        match &mut self.feed {
            Feed::Unopened => {
                let mut client = CommandServiceClient::new(self.host.channel.clone());
                let request = WatchStageCommandsRequest { deployment_id, stage_id };
                self.feed = match client.watch_stage_commands(request).await {
                    Err(status) if status.code() == Code::Unimplemented => Feed::Polling,
                    reply => Feed::Watching(Box::new(reply?.into_inner())),
                };
            }
            Feed::Watching(stream) => match stream.message().await? {
                Some(command) => self.accept(command),
                None => {
                    self.feed = Feed::Unopened;
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            },
            Feed::Polling => {
                let request = ListStageCommandsRequest { deployment_id, stage_id };
                let reply = self.host.client().list_stage_commands(request).await?;
                reply.into_inner().commands.into_iter().for_each(|command| self.accept(command));
                if self.fresh.is_empty() {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }
        }
        Ok(())
    }

    fn accept(&mut self, command: model::Command) {
        let kind = match command.r#type() {
            Type::ApproveStage => CommandKind::Approve,
            Type::SkipStage => CommandKind::Skip,
            _ => return,
        };
        if self.seen.insert(command.id) {
            self.fresh.push_back(Command { kind, user: command.commander });
        }
    }
}
