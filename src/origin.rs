//! Where `run` takes its Piped file from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use penstock_config::{Piped, Problem, decode_base64};
#[cfg(feature = "cloud")]
use penstock_secret_stores::{from_aws, from_google};

#[cfg(not(feature = "cloud"))]
use self::{lacking as from_aws, lacking as from_google};

#[derive(Clone, clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Origin {
    /// The Piped file. SIGHUP reads it again
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Or its content, in base64. Other users of this machine can read a command line
    #[arg(long, value_name = "BASE64")]
    config_data: Option<String>,
    /// Or the secret in AWS Secrets Manager that holds it, as text or in base64
    #[arg(long, value_name = "ARN")]
    config_aws_secret: Option<String>,
    /// Or the one in Google Secret Manager: projects/P/secrets/S/versions/V
    #[arg(long, value_name = "NAME")]
    config_gcp_secret: Option<String>,
}

impl Origin {
    /// It blocks, on a file or on the network.
    pub(crate) fn load(&self) -> Result<(Piped, Vec<Problem>)> {
        let (flag, bytes) = if let Some(path) = &self.config_file {
            return Ok(Piped::load(path)?);
        } else if let Some(id) = &self.config_aws_secret {
            let bytes = from_aws(id).with_context(|| format!("cannot read the secret {id}"))?;
            // PipeCD wants base64 there, which no Piped file can be taken for.
            let decoded = str::from_utf8(&bytes).ok().and_then(decode_base64);
            ("--config-aws-secret", decoded.map_or(bytes, String::into_bytes))
        } else if let Some(name) = &self.config_gcp_secret {
            let read = from_google(name).with_context(|| format!("cannot read the secret {name}"));
            ("--config-gcp-secret", read?)
        } else {
            let text = self.config_data.as_deref().and_then(decode_base64);
            ("--config-data", text.context("--config-data is not text in base64")?.into_bytes())
        };
        Ok(Piped::load_bytes(Path::new(flag), &bytes)?)
    }
}

#[cfg(not(feature = "cloud"))]
fn lacking(_: &str) -> Result<Vec<u8>> {
    anyhow::bail!("this binary was built without the clouds; build it with `--features cloud`")
}
