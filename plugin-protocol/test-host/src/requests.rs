//! Calls to a plugin, filled in with whatever a test does not care about.

use std::path::Path;

use penstock_protocol::ATTEMPT_HEADER;
use penstock_protocol::common::DeploymentSource;
use penstock_protocol::deployment::build_pipeline_sync_stages_request::StageConfig;
use penstock_protocol::deployment::deployment_service_client::DeploymentServiceClient;
use penstock_protocol::deployment::*;
use penstock_protocol::extensions::describe_service_client::DescribeServiceClient;
use penstock_protocol::extensions::drift_service_client::DriftServiceClient;
use penstock_protocol::extensions::stop_service_client::StopServiceClient;
use penstock_protocol::extensions::*;
use penstock_protocol::livestate::livestate_service_client::LivestateServiceClient;
use penstock_protocol::livestate::{GetLivestateRequest, GetLivestateResponse};
use penstock_protocol::model::*;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tonic::{Request, Response, Status};

use crate::launch::TOKEN;
use crate::{PLUGIN_NAME, Plugin};

const DEPLOYMENT_ID: &str = "d1";
const STAGE_ID: &str = "s1";
const APPLICATION_ID: &str = "a1";
const APPLICATION_NAME: &str = "shop";

/// The application `shop` at a commit, with `config` as the plugin's part of its file.
pub fn source(directory: &Path, commit: &str, config: Value) -> DeploymentSource {
    let document = json!({"kind": "Application", "spec": {"plugins": {PLUGIN_NAME: config}}});
    DeploymentSource {
        application_directory: directory.to_str().unwrap().to_owned(),
        commit_hash: commit.to_owned(),
        application_config: document.to_string().into_bytes(),
        application_config_filename: "app.pipecd.yaml".to_owned(),
        ..Default::default()
    }
}

/// A request to execute a stage.
#[derive(Clone)]
pub struct StageCall {
    pub name: String,
    pub with: Value,
    pub index: i32,
    pub attempt: u32,
    pub application: String,
    pub target: DeploymentSource,
    pub running: Option<DeploymentSource>,
}

impl StageCall {
    pub fn new(name: &str, with: Value) -> Self {
        Self {
            name: name.to_owned(),
            with,
            index: 0,
            attempt: 1,
            application: APPLICATION_NAME.to_owned(),
            target: source(Path::new(""), "c0ffee", Value::Null),
            running: None,
        }
    }
}

/// An ExecuteStage call in flight.
pub struct Execution(JoinHandle<Result<ExecuteStageResponse, Status>>);

impl Execution {
    pub async fn reply(self) -> Result<ExecuteStageResponse, Status> {
        self.0.await.unwrap()
    }

    pub async fn status(self) -> StageStatus {
        self.reply().await.unwrap().status()
    }

    pub async fn succeeds(self) {
        let reply = self.reply().await.unwrap();
        assert_eq!(reply.status(), StageStatus::StageSuccess, "{}", reply.message);
    }

    /// Expects a failure, and gives its reason.
    pub async fn fails(self) -> String {
        let reply = self.reply().await.unwrap();
        assert_eq!(reply.status(), StageStatus::StageFailure);
        reply.message
    }

    pub fn has_ended(&self) -> bool {
        self.0.is_finished()
    }

    pub fn hang_up(self) {
        self.0.abort();
    }
}

impl Plugin {
    pub async fn describe(&self) -> DescribeResponse {
        let mut client = DescribeServiceClient::new(self.channel.clone());
        client.describe(authorized(DescribeRequest {})).await.unwrap().into_inner()
    }

    /// Plans stages, each given as its index, name and `with`.
    pub async fn plan(
        &self,
        rollback: bool,
        stages: &[(i32, &str, Value)],
    ) -> Result<Vec<PipelineStage>, Status> {
        let stages = stages.iter().map(|(index, name, with)| StageConfig {
            index: *index,
            name: (*name).to_owned(),
            config: with.to_string().into_bytes(),
            ..Default::default()
        });
        let request = BuildPipelineSyncStagesRequest { rollback, stages: stages.collect() };
        let mut client = DeploymentServiceClient::new(self.channel.clone());
        Ok(client.build_pipeline_sync_stages(authorized(request)).await?.into_inner().stages)
    }

    /// Expects planning to refuse a stage, and gives the reason.
    pub async fn refusal(&self, name: &str, with: Value) -> String {
        self.plan(true, &[(0, name, with)]).await.unwrap_err().message().to_owned()
    }

    pub async fn quick_sync(&self, rollback: bool) -> Vec<PipelineStage> {
        let mut client = DeploymentServiceClient::new(self.channel.clone());
        let request = authorized(BuildQuickSyncStagesRequest { rollback });
        client.build_quick_sync_stages(request).await.unwrap().into_inner().stages
    }

    pub async fn versions(&self, target: DeploymentSource) -> Result<Vec<ArtifactVersion>, Status> {
        let input = Some(PlanPluginInput {
            deployment: Some(self.deployment(APPLICATION_NAME)),
            running_deployment_source: None,
            target_deployment_source: Some(target),
        });
        let mut client = DeploymentServiceClient::new(self.channel.clone());
        let reply = client.determine_versions(authorized(DetermineVersionsRequest { input })).await;
        Ok(reply?.into_inner().versions)
    }

    pub fn execute(&self, call: StageCall) -> Execution {
        let StageCall { name, with, index, attempt, application, target, running } = call;
        let input = Some(ExecutePluginInput {
            deployment: Some(self.deployment(&application)),
            stage: Some(PipelineStage { id: STAGE_ID.into(), name, index, ..Default::default() }),
            stage_config: with.to_string().into_bytes(),
            running_deployment_source: running,
            target_deployment_source: Some(target),
        });
        let mut request = authorized(ExecuteStageRequest { input });
        request.metadata_mut().insert(ATTEMPT_HEADER, attempt.into());
        let mut client = DeploymentServiceClient::new(self.channel.clone());
        let call = async move { client.execute_stage(request).await.map(Response::into_inner) };
        Execution(tokio::spawn(call))
    }

    pub async fn stop(&self) -> Result<(), Status> {
        let request =
            StopStageRequest { deployment_id: DEPLOYMENT_ID.into(), stage_id: STAGE_ID.into() };
        StopServiceClient::new(self.channel.clone()).stop_stage(authorized(request)).await.map(drop)
    }

    pub async fn livestate(
        &self,
        source: &DeploymentSource,
    ) -> Result<GetLivestateResponse, Status> {
        let request = authorized(GetLivestateRequest {
            application_id: APPLICATION_ID.into(),
            application_name: APPLICATION_NAME.into(),
            deploy_source: Some(source.clone()),
            deploy_targets: self.targets.clone(),
            ..Default::default()
        });
        let mut client = LivestateServiceClient::new(self.channel.clone());
        client.get_livestate(request).await.map(Response::into_inner)
    }

    pub async fn detect(&self, source: &DeploymentSource) -> Result<ApplicationSyncState, Status> {
        let request = authorized(DetectRequest {
            application_id: APPLICATION_ID.into(),
            application_name: APPLICATION_NAME.into(),
            deploy_source: Some(source.clone()),
            deploy_targets: self.targets.clone(),
            ..Default::default()
        });
        let reply = DriftServiceClient::new(self.channel.clone()).detect(request).await?;
        Ok(reply.into_inner().sync_state.unwrap())
    }

    fn deployment(&self, application: &str) -> Deployment {
        let commit = Some(Commit { author: "ada".into(), ..Default::default() });
        let targets = DeployTargets { deploy_targets: self.targets.clone() };
        Deployment {
            id: DEPLOYMENT_ID.into(),
            application_id: APPLICATION_ID.into(),
            application_name: application.into(),
            labels: [("team".into(), "web".into())].into(),
            deploy_targets_by_plugin: [(PLUGIN_NAME.into(), targets)].into(),
            trigger: Some(DeploymentTrigger { commit, ..Default::default() }),
            created_at: 1_700_000_000,
            ..Default::default()
        }
    }
}

fn authorized<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
    request
}
