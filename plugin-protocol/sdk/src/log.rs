//! A stage's log. There is no ticker: a block leaves as soon as the call before it has returned,
//! together with whatever else queued up meanwhile.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use penstock_protocol::model::{LogBlock, LogSeverity};
use penstock_protocol::service::plugin_service_client::PluginServiceClient;
use penstock_protocol::service::{
    ReportStageLogsFromLastCheckpointRequest, ReportStageLogsRequest,
};
use tokio::sync::mpsc;
use tonic::Status;
use tonic::transport::Channel;

use crate::host::never_answered;
use crate::stage::StageId;

/// Longer text is split.
pub(crate) const BLOCK_BYTES_MAX: usize = 8 * 1024;

/// Writers wait beyond this. It bounds a batch too: 2 MiB, half of what PipeCD's piped accepts.
const QUEUED_BLOCKS_MAX: usize = 256;

/// A host that sits on a batch for this long gets no more, so that it cannot hold up the stage.
const DELIVERY_TIME_MAX: Duration = Duration::from_secs(30);

/// A stage's log. Everything written reaches the host before the stage's result does.
///
/// A write waits only when the host is falling behind. If the host is gone, it is discarded.
#[derive(Debug)]
pub struct Log(mpsc::Sender<LogBlock>);

impl Log {
    /// Writes one or more lines.
    pub async fn info(&self, text: impl AsRef<str>) {
        self.write(LogSeverity::Info, text.as_ref()).await;
    }

    /// Writes lines that are shown as good news.
    pub async fn success(&self, text: impl AsRef<str>) {
        self.write(LogSeverity::Success, text.as_ref()).await;
    }

    /// Writes lines that are shown as bad news. It does not fail the stage.
    pub async fn error(&self, text: impl AsRef<str>) {
        self.write(LogSeverity::Error, text.as_ref()).await;
    }

    /// Empty text makes no block, as it must: PipeCD refuses a whole batch over one.
    async fn write(&self, severity: LogSeverity, mut text: &str) {
        while !text.is_empty() {
            let (head, tail) = text.split_at(text.floor_char_boundary(BLOCK_BYTES_MAX));
            let block = LogBlock {
                index: 0,
                log: head.to_owned(),
                severity: severity.into(),
                created_at: crate::unix_seconds(SystemTime::now()),
            };
            if self.0.send(block).await.is_err() {
                return;
            }
            text = tail;
        }
    }
}

/// Carries one stage's blocks to the host.
pub(crate) struct Courier {
    pub(crate) client: PluginServiceClient<Channel>,
    pub(crate) id: StageId,
    pub(crate) retried_count: i32,
    /// PipeCD keeps only what is sent as a checkpoint.
    pub(crate) as_checkpoints: bool,
}

impl Courier {
    /// The future ends once the log has been dropped and all of it delivered.
    pub(crate) fn open(self) -> (Log, impl Future<Output = ()>) {
        let (sender, queue) = mpsc::channel(QUEUED_BLOCKS_MAX);
        (Log(sender), self.run(queue))
    }

    async fn run(mut self, mut queue: mpsc::Receiver<LogBlock>) {
        // The host drops an index that it holds, so each attempt must start above the last one's.
        let micros = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let mut indexes = i64::try_from(micros).unwrap_or(0)..;
        let mut complained = false;
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, QUEUED_BLOCKS_MAX).await > 0 {
            batch.iter_mut().zip(&mut indexes).for_each(|(block, index)| block.index = index);
            match tokio::time::timeout(DELIVERY_TIME_MAX, self.deliver(&batch)).await {
                Ok(Err(status)) if !complained => {
                    self.complain(status.message());
                    complained = true;
                }
                Ok(_) => {}
                Err(_) => return self.complain("the host does not answer"),
            }
            batch.clear();
        }
    }

    /// A broken connection shows only when it is used, so a second try gets a new one.
    async fn deliver(&mut self, batch: &[LogBlock]) -> Result<(), Status> {
        match self.send(batch.to_vec()).await {
            Err(status) if never_answered(&status) => self.send(batch.to_vec()).await,
            sent => sent,
        }
    }

    async fn send(&mut self, blocks: Vec<LogBlock>) -> Result<(), Status> {
        let StageId { deployment: deployment_id, stage: stage_id } = self.id.clone();
        let retried_count = self.retried_count;
        if self.as_checkpoints {
            let request = ReportStageLogsFromLastCheckpointRequest {
                deployment_id,
                stage_id,
                retried_count,
                blocks,
                // Closing the log would lock out another attempt.
                completed: false,
            };
            self.client.report_stage_logs_from_last_checkpoint(request).await.map(drop)
        } else {
            let request = ReportStageLogsRequest { deployment_id, stage_id, retried_count, blocks };
            self.client.report_stage_logs(request).await.map(drop)
        }
    }

    fn complain(&self, cause: &str) {
        let StageId { deployment, stage } = &self.id;
        crate::report(format_args!(
            "part of the log of stage {stage} in deployment {deployment} is lost: {cause}"
        ));
    }
}
