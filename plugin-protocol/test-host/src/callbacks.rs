//! The host's side of the callbacks, in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::stream::{BoxStream, StreamExt};
use penstock_protocol::extensions::WatchStageCommandsRequest;
use penstock_protocol::extensions::command_service_server::CommandService;
use penstock_protocol::model::{Command, LogBlock, command};
use penstock_protocol::service::plugin_service_server::PluginService;
use penstock_protocol::service::*;
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Response, Status};

type Reply<T> = Result<Response<T>, Status>;

/// What the host has been told. It outlives a plugin process.
#[derive(Default)]
pub struct Memory {
    pub blocks: Vec<LogBlock>,
    pub stage_metadata: BTreeMap<String, String>,
    pub plugin_metadata: BTreeMap<String, String>,
    pub shared_metadata: BTreeMap<String, String>,
    pub objects: BTreeMap<String, Vec<u8>>,
}

/// Serves one deployment, with one stage at a time.
#[derive(Clone, Default)]
pub struct Callbacks {
    memory: Arc<Mutex<Memory>>,
    commands: watch::Sender<Vec<Command>>,
}

impl Callbacks {
    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }

    pub fn blocks(&self) -> Vec<String> {
        self.memory().blocks.iter().map(|block| block.log.clone()).collect()
    }

    pub fn log(&self) -> String {
        self.blocks().concat()
    }

    pub async fn until_logged(&self, text: &str) {
        crate::until(&format!("{text:?} is logged"), || self.log().contains(text)).await;
    }

    pub fn approve(&self, user: &str) {
        self.command(command::Type::ApproveStage, user);
    }

    pub fn skip(&self, user: &str) {
        self.command(command::Type::SkipStage, user);
    }

    fn command(&self, kind: command::Type, user: &str) {
        self.commands.send_modify(|commands| {
            let (id, commander) = (commands.len().to_string(), user.to_owned());
            commands.push(Command { id, commander, r#type: kind.into(), ..Default::default() });
        });
    }

    /// As strict as PipeCD, so that a bad block shows as a hole in the log.
    fn append<T: Default>(&self, blocks: Vec<LogBlock>) -> Reply<T> {
        if blocks.iter().any(|block| block.log.is_empty() || block.created_at <= 0) {
            return Err(Status::invalid_argument("a block lacks its text or its time"));
        }
        let held = &mut self.memory().blocks;
        let newest = held.last().map(|block| block.index);
        held.extend(blocks.into_iter().filter(|block| Some(block.index) > newest));
        done()
    }
}

fn done<T: Default>() -> Reply<T> {
    Ok(Response::new(T::default()))
}

fn look_up(map: &BTreeMap<String, String>, key: &str) -> (String, bool) {
    (map.get(key).cloned().unwrap_or_default(), map.contains_key(key))
}

#[tonic::async_trait]
impl CommandService for Callbacks {
    type WatchStageCommandsStream = BoxStream<'static, Result<Command, Status>>;

    /// Repeats the earlier commands with each new one, which a plugin has to tolerate.
    async fn watch_stage_commands(
        &self,
        _: Request<WatchStageCommandsRequest>,
    ) -> Reply<Self::WatchStageCommandsStream> {
        let commands = WatchStream::new(self.commands.subscribe());
        Ok(Response::new(commands.flat_map(futures_util::stream::iter).map(Ok).boxed()))
    }
}

#[tonic::async_trait]
impl PluginService for Callbacks {
    async fn install_tool(&self, call: Request<InstallToolRequest>) -> Reply<InstallToolResponse> {
        let InstallToolRequest { name, version, .. } = call.into_inner();
        Ok(Response::new(InstallToolResponse { installed_path: format!("/{name}-{version}") }))
    }

    async fn report_stage_logs(
        &self,
        call: Request<ReportStageLogsRequest>,
    ) -> Reply<ReportStageLogsResponse> {
        self.append(call.into_inner().blocks)
    }

    async fn report_stage_logs_from_last_checkpoint(
        &self,
        call: Request<ReportStageLogsFromLastCheckpointRequest>,
    ) -> Reply<ReportStageLogsFromLastCheckpointResponse> {
        self.append(call.into_inner().blocks)
    }

    async fn get_stage_metadata(
        &self,
        call: Request<GetStageMetadataRequest>,
    ) -> Reply<GetStageMetadataResponse> {
        let (value, found) = look_up(&self.memory().stage_metadata, &call.get_ref().key);
        Ok(Response::new(GetStageMetadataResponse { value, found }))
    }

    async fn put_stage_metadata(
        &self,
        call: Request<PutStageMetadataRequest>,
    ) -> Reply<PutStageMetadataResponse> {
        let request = call.into_inner();
        self.memory().stage_metadata.insert(request.key, request.value);
        done()
    }

    async fn put_stage_metadata_multi(
        &self,
        call: Request<PutStageMetadataMultiRequest>,
    ) -> Reply<PutStageMetadataMultiResponse> {
        self.memory().stage_metadata.extend(call.into_inner().metadata);
        done()
    }

    async fn get_deployment_plugin_metadata(
        &self,
        call: Request<GetDeploymentPluginMetadataRequest>,
    ) -> Reply<GetDeploymentPluginMetadataResponse> {
        let (value, found) = look_up(&self.memory().plugin_metadata, &call.get_ref().key);
        Ok(Response::new(GetDeploymentPluginMetadataResponse { value, found }))
    }

    async fn put_deployment_plugin_metadata(
        &self,
        call: Request<PutDeploymentPluginMetadataRequest>,
    ) -> Reply<PutDeploymentPluginMetadataResponse> {
        let request = call.into_inner();
        self.memory().plugin_metadata.insert(request.key, request.value);
        done()
    }

    async fn put_deployment_plugin_metadata_multi(
        &self,
        call: Request<PutDeploymentPluginMetadataMultiRequest>,
    ) -> Reply<PutDeploymentPluginMetadataMultiResponse> {
        self.memory().plugin_metadata.extend(call.into_inner().metadata);
        done()
    }

    async fn get_deployment_shared_metadata(
        &self,
        call: Request<GetDeploymentSharedMetadataRequest>,
    ) -> Reply<GetDeploymentSharedMetadataResponse> {
        let (value, found) = look_up(&self.memory().shared_metadata, &call.get_ref().key);
        Ok(Response::new(GetDeploymentSharedMetadataResponse { value, found }))
    }

    async fn list_stage_commands(
        &self,
        _: Request<ListStageCommandsRequest>,
    ) -> Reply<ListStageCommandsResponse> {
        Ok(Response::new(ListStageCommandsResponse { commands: self.commands.borrow().clone() }))
    }

    async fn get_application_shared_object(
        &self,
        call: Request<GetApplicationSharedObjectRequest>,
    ) -> Reply<GetApplicationSharedObjectResponse> {
        let object = self.memory().objects.get(&call.get_ref().key).cloned();
        let object = object.ok_or_else(|| Status::not_found("no such object"))?;
        Ok(Response::new(GetApplicationSharedObjectResponse { object }))
    }

    async fn put_application_shared_object(
        &self,
        call: Request<PutApplicationSharedObjectRequest>,
    ) -> Reply<PutApplicationSharedObjectResponse> {
        let request = call.into_inner();
        self.memory().objects.insert(request.key, request.object);
        done()
    }
}
