//! The plugin's settings. Decoding them checks them.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use penstock_sdk::GoDuration;
use penstock_serverless::Percent;
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::credentials::Connection;

/// Cloud Run gives a container four minutes to start, after its image has been imported.
const READY_TIMEOUT_DEFAULT: Duration = Duration::from_mins(10);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetConfig {
    /// The Google Cloud project's id or number.
    pub(crate) project: Identifier,
    /// The region, such as `europe-west1`.
    pub(crate) region: Identifier,
    /// A credentials file. Left out, Application Default Credentials are used.
    pub(crate) credentials_file: Option<PathBuf>,
    /// Replaces `https://REGION-run.googleapis.com`.
    endpoint: Option<Endpoint>,
    #[serde(skip)]
    pub(crate) connection: Connection,
}

impl TargetConfig {
    /// With no slash at its end.
    pub(crate) fn endpoint(&self) -> String {
        match &self.endpoint {
            Some(Endpoint(url)) => url.as_str().trim_end_matches('/').to_owned(),
            None => format!("https://{}-run.googleapis.com", self.region.0),
        }
    }
}

/// Safe in a URL as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Identifier(pub(crate) String);

impl TryFrom<String> for Identifier {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // An old project's id starts with a domain and a colon.
        let fits = text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|it| it.is_ascii_alphanumeric() || "-.:".contains(it));
        fits.then_some(Self(text)).ok_or("must be made of letters, digits and hyphens")
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct Endpoint(Url);

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_local = |host: &str| {
            let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
            host == "localhost" || address.is_ok_and(|address| address.is_loopback())
        };
        match Url::parse(&text) {
            Ok(url) if url.scheme() == "https" => Ok(Self(url)),
            Ok(url) if url.scheme() == "http" && url.host_str().is_some_and(is_local) => {
                Ok(Self(url))
            }
            _ => Err("must be an https:// URL, since it is sent a token; http:// is for loopback"),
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
    /// The Knative Service to deploy; `service.yaml` by default.
    service_manifest_file: String,
    /// How long a revision may take to be ready, and traffic to move; 10m by default.
    ready_timeout: Option<GoDuration>,
}

impl Input {
    pub(crate) fn manifest_file(&self) -> &str {
        if self.service_manifest_file.is_empty() {
            "service.yaml"
        } else {
            &self.service_manifest_file
        }
    }

    pub(crate) fn ready_timeout(&self) -> Duration {
        self.ready_timeout.map_or(READY_TIMEOUT_DEFAULT, GoDuration::get)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Promote {
    /// The new revision's share of the traffic, as `30` or `30%`.
    pub(crate) percent: Percent,
}
