//! The Piped file as `run` reads it: at the start, and again on each SIGHUP.

use std::sync::Arc;

use anyhow::Result;
use penstock_actors::Services;
use penstock_config::{Piped, Problem};
use tokio::sync::Notify;
use tracing::level_filters::LevelFilter;

use crate::joining::Joining;
use crate::logging;
use crate::origin::Origin;

#[derive(Clone)]
pub(crate) struct PipedFile {
    origin: Origin,
    joining: Joining,
    /// From the command line, which outranks the file.
    log_level: Option<LevelFilter>,
    /// Signals that come during a reload lead to one more.
    hangups: Arc<Notify>,
}

impl PipedFile {
    /// From here on SIGHUP does not end the process, even if the daemon is yet to start.
    pub(crate) fn new(
        origin: Origin,
        joining: Joining,
        log_level: Option<LevelFilter>,
    ) -> Result<Self> {
        let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGHUP])?;
        let hangups = Arc::new(Notify::new());
        let heard = hangups.clone();
        std::thread::spawn(move || signals.forever().for_each(|_| heard.notify_one()));
        Ok(Self { origin, joining, log_level, hangups })
    }

    pub(crate) fn load(&self) -> Result<(Piped, Vec<Problem>)> {
        let (piped, warnings) = self.origin.load()?;
        self.joining.security(&piped)?;
        Ok((piped, warnings))
    }

    pub(crate) fn log_level(&self, piped: &Piped) -> LevelFilter {
        let configured = piped.log_level.as_deref().and_then(|level| level.parse().ok());
        self.log_level.or(configured).unwrap_or(LevelFilter::INFO)
    }

    /// Never ends.
    pub(crate) async fn follow(&self, services: &Services) {
        loop {
            self.hangups.notified().await;
            let file = self.clone();
            let loaded = tokio::task::spawn_blocking(move || file.load()).await;
            let (read, warnings) = match loaded.unwrap_or_else(|panic| Err(panic.into())) {
                Ok((piped, warnings)) => (Ok(piped), warnings),
                Err(error) => (Err(format!("{error:#}")), Vec::new()),
            };
            services.reload(read).await;
            logging::set_level(self.log_level(&services.piped()));
            // Only now does the masker know the new file's secrets.
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
    }
}
