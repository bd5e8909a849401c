//! A deploy target's options, and the SDK's settings that follow from them.

use std::time::Duration;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use schemars::JsonSchema;
use serde::Deserialize;

/// The SDK's three attempts are over in seconds, and an account's rate limit is shared by everyone
/// who deploys to it. `AWS_MAX_ATTEMPTS` overrides this.
const ATTEMPTS: u32 = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough to upload a function's largest archive.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(120);
/// What CloudTrail shows for an assumed role.
const SESSION: &str = "penstock";

/// How to reach AWS. An empty option counts as left out.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    /// The region to deploy to, such as `eu-west-1`.
    pub region: String,
    /// A profile of the shared configuration and credentials files.
    #[serde(default)]
    pub profile: String,
    /// A shared credentials file, read in place of `~/.aws/credentials`.
    #[serde(default)]
    pub credentials_file: String,
    /// A role to assume: with `tokenFile` if there is one, else with the other credentials.
    #[serde(default, rename = "roleARN")]
    pub role_arn: String,
    /// A file that holds a web identity token for `roleARN`.
    #[serde(default)]
    pub token_file: String,
}

impl Connection {
    pub(crate) async fn load(&self) -> SdkConfig {
        let (region, http) = (Region::new(self.region.clone()), http_client());
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_attempt_timeout(ATTEMPT_TIMEOUT);
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(region.clone())
            .http_client(http.clone())
            .timeout_config(timeouts.build())
            .profile_files(self.files());
        if std::env::var_os("AWS_MAX_ATTEMPTS").is_none() {
            loader = loader.retry_config(RetryConfig::standard().with_max_attempts(ATTEMPTS));
        }
        if !self.profile.is_empty() {
            loader = loader.profile_name(&self.profile);
        }
        let providers = ProviderConfig::without_region()
            .with_region(Some(region))
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_http_client(http);
        if let Some(named) = self.named_credentials(&providers) {
            loader = loader.credentials_provider(named);
        }
        let config = loader.load().await;
        if self.role_arn.is_empty() || !self.token_file.is_empty() {
            return config;
        }
        let role = AssumeRoleProvider::builder(&self.role_arn).session_name(SESSION);
        let role = SharedCredentialsProvider::new(role.configure(&config).build().await);
        config.into_builder().credentials_provider(role).build()
    }

    /// Credentials that a target names are the only ones tried. The default chain would prefer the
    /// daemon's environment, and fall back on its machine: either may be another account.
    fn named_credentials(&self, providers: &ProviderConfig) -> Option<SharedCredentialsProvider> {
        if !self.role_arn.is_empty() && !self.token_file.is_empty() {
            let identity = StaticConfiguration {
                web_identity_token_file: self.token_file.clone().into(),
                role_arn: self.role_arn.clone(),
                session_name: SESSION.into(),
            };
            let provider = WebIdentityTokenCredentialsProvider::builder().configure(providers);
            return Some(SharedCredentialsProvider::new(
                provider.static_configuration(identity).build(),
            ));
        }
        if self.profile.is_empty() && self.credentials_file.is_empty() {
            return None;
        }
        let mut provider = ProfileFileCredentialsProvider::builder().configure(providers);
        if !self.profile.is_empty() {
            provider = provider.profile_name(&self.profile);
        }
        Some(SharedCredentialsProvider::new(provider.profile_files(self.files()).build()))
    }

    fn files(&self) -> EnvConfigFiles {
        if self.credentials_file.is_empty() {
            return EnvConfigFiles::default();
        }
        EnvConfigFiles::builder()
            .include_default_config_file(true)
            .with_file(EnvConfigFileKind::Credentials, &self.credentials_file)
            .build()
    }
}

/// Over ring, like the rest of Penstock. The SDK's plain builder would ignore `HTTPS_PROXY`.
pub fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
    })
}
