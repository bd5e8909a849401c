//! The plugin's settings. Decoding them checks them.

use std::time::Duration;

use penstock_aws::Connection;
use penstock_sdk::GoDuration;
use penstock_serverless::Percent;
use schemars::JsonSchema;
use serde::Deserialize;

/// Joining a VPC, or taking a snapshot of a version, takes minutes.
const READY_TIMEOUT_DEFAULT: Duration = Duration::from_mins(15);

/// The fields of [`Connection`] are repeated, since a flattened struct is not checked for typos.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "How to reach AWS.")]
pub(crate) struct TargetConfig {
    /// The region to deploy to, such as `eu-west-1`.
    pub(crate) region: String,
    /// A profile of the shared configuration and credentials files.
    #[serde(default)]
    profile: String,
    /// A shared credentials file, read in place of `~/.aws/credentials`.
    #[serde(default)]
    credentials_file: String,
    /// A role to assume: with `tokenFile` if there is one, else with the other credentials.
    #[serde(default, rename = "roleARN")]
    role_arn: String,
    /// A file that holds a web identity token for `roleARN`.
    #[serde(default)]
    token_file: String,
    /// PipeCD's, and without effect: the plugin's `driftInterval` paces the checks.
    #[serde(rename = "awsAPIPollingInterval")]
    _polling_interval: Option<GoDuration>,
}

impl TargetConfig {
    pub(crate) fn connection(&self) -> Connection {
        Connection {
            region: self.region.clone(),
            profile: self.profile.clone(),
            credentials_file: self.credentials_file.clone(),
            role_arn: self.role_arn.clone(),
            token_file: self.token_file.clone(),
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ApplicationConfig {
    pub(crate) input: Input,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Input {
    /// The LambdaFunction to deploy; `function.yaml` by default.
    function_manifest_file: String,
    /// The alias that carries the traffic; `Service` by default.
    alias: Option<AliasName>,
    /// How long each wait for Lambda may last; 15m by default.
    ready_timeout: Option<GoDuration>,
}

impl Input {
    pub(crate) fn manifest_file(&self) -> &str {
        Some(&*self.function_manifest_file).filter(|it| !it.is_empty()).unwrap_or("function.yaml")
    }

    pub(crate) fn alias(&self) -> &str {
        self.alias.as_ref().map_or("Service", |name| &name.0)
    }

    pub(crate) fn ready_timeout(&self) -> Duration {
        self.ready_timeout.map_or(READY_TIMEOUT_DEFAULT, GoDuration::get)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct AliasName(String);

impl TryFrom<String> for AliasName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let fits =
            crate::manifest::is_name(&text, 128) && !text.chars().all(|it| it.is_ascii_digit());
        fits.then_some(Self(text)).ok_or("must be letters, digits, - and _, and not a number")
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Promote {
    /// The new version's share of the traffic, as `30` or `30%`.
    pub(crate) percent: Percent,
}
