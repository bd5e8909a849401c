//! Google Secret Manager. It takes one REST call, which is less than its client library would add.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use google_cloud_auth::credentials::{Builder, CacheableResource};
use reqwest::header::HeaderMap;
use reqwest::{Client, Url};
use serde_json::Value;

/// The variable by which `gcloud` is pointed at a private endpoint.
const ENDPOINT_VARIABLE: &str = "CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER";

pub(crate) async fn read(name: &str) -> Result<Vec<u8>> {
    let url = address(name)?;
    let client = Client::builder().redirect(reqwest::redirect::Policy::none());
    let client = if url.scheme() == "http" { client.no_proxy() } else { client }.build()?;
    let headers = authorization().await.context(
        "no Google credentials; set GOOGLE_APPLICATION_CREDENTIALS, or attach a service account",
    )?;
    let response = client.get(url).headers(headers).send().await?;
    let status = response.status();
    let answer: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
    let said = answer["error"]["message"].as_str().unwrap_or("no reason given");
    ensure!(status.is_success(), "{status}: {said}");
    let data = answer["payload"]["data"].as_str().context("it has no value")?;
    BASE64_STANDARD.decode(data).ok().context("the answer is damaged")
}

async fn authorization() -> Result<HeaderMap> {
    match Builder::default().build()?.headers(Default::default()).await? {
        CacheableResource::New { data, .. } => Ok(data),
        CacheableResource::NotModified => bail!("no token was given"),
    }
}

fn address(name: &str) -> Result<Url> {
    let parts: Vec<_> = name.split('/').collect();
    let is_plain = |part: &&str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.:".contains(it))
    };
    let usual = match (&parts[..], parts.iter().all(is_plain)) {
        (["projects", _, "secrets", _, "versions", _], true) => {
            "https://secretmanager.googleapis.com".to_owned()
        }
        (["projects", _, "locations", place, "secrets", _, "versions", _], true) => {
            format!("https://secretmanager.{place}.rep.googleapis.com")
        }
        _ => bail!("it must be named like projects/PROJECT/secrets/SECRET/versions/latest"),
    };
    let endpoint = std::env::var(ENDPOINT_VARIABLE).ok().filter(|it| !it.is_empty());
    let endpoint = endpoint.unwrap_or(usual);
    let url = Url::parse(&format!("{}/v1/{name}:access", endpoint.trim_end_matches('/')));
    url.ok()
        .filter(keeps_a_token_private)
        .with_context(|| format!("{endpoint} must be an https:// URL, since it is sent a token"))
}

fn keeps_a_token_private(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    url.scheme() == "https" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
}
