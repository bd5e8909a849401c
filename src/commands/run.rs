//! `penstock run`: wires the daemon together. Whatever would keep it from working is found before
//! it serves, and ends it with the cause.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::serve::ListenerExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use penstock_actors::{Daemon, Settings};
use penstock_config::Piped;
use penstock_store::Store;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use crate::builtins::BUILTINS;
use crate::data_dir::DataDir;
use crate::joining::Joining;
use crate::origin::Origin;
use crate::reload::PipedFile;
use crate::{Options, logging, systemd, tls};

/// Threads take blocking work in turn, so with tokio's 10 s a trickle of it keeps alive all those
/// of a burst, each with memory of its own.
const IDLE_THREAD_TIME_MAX: Duration = Duration::from_millis(250);

/// Enough for a thousand scripts at once, without making each child's clean-up slow.
const OPEN_FILES_WANTED: u64 = 65_536;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    origin: Origin,
    /// Where to serve the API; port 0 picks one
    #[arg(long, default_value = "127.0.0.1:8080", value_name = "HOST:PORT")]
    listen: String,
    /// Serve HTTPS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// PipeCD's flag: the same as --listen 127.0.0.1:PORT
    #[arg(long, value_name = "PORT", conflicts_with = "listen")]
    admin_port: Option<u16>,
    #[command(flatten)]
    joining: Joining,
    #[command(flatten)]
    ignored: Ignored,
    /// Report live state, drift and what would be deployed, and change nothing
    #[arg(long)]
    observe: bool,
    /// error, warn, info, debug or trace [default: spec.logLevel, or info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
    /// The form of the daemon's own log
    #[arg(long, alias = "log-encoding", default_value = "text", value_name = "FORMAT")]
    log_format: logging::Encoding,
    /// Where plugins' tools are installed [default: tools in the data directory]
    #[arg(long, value_name = "DIR")]
    tools_dir: Option<PathBuf>,
    /// Serve the route that makes an actor panic, to rehearse recovery
    #[arg(long, hide = true)]
    allow_faults: bool,
    /// Stop when standard input ends, so as not to outlive the program that started the daemon
    #[arg(long, hide = true)]
    lifeline: bool,
}

/// PipeCD's flags that have nothing to do here, so that its command lines still work.
#[derive(clap::Args)]
struct Ignored {
    #[arg(long, hide = true)]
    grace_period: Option<String>,
    #[arg(long, hide = true)]
    plugin_service_port: Option<String>,
    #[arg(long, hide = true)]
    launcher_version: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    metrics: Option<Option<bool>>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    add_login_user_to_passwd: Option<Option<bool>>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    force_plugin_redownload: Option<Option<bool>>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    profile: Option<Option<bool>>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    profile_debug_logging: Option<Option<bool>>,
    #[arg(long, hide = true)]
    profiler_credentials_file: Option<String>,
}

pub(crate) fn run(arguments: Arguments, options: &Options) -> Result<()> {
    if arguments.lifeline {
        std::thread::spawn(|| {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            nix::sys::signal::raise(nix::sys::signal::SIGTERM)
        });
    }
    let file = PipedFile::new(arguments.origin, arguments.joining.clone(), arguments.log_level)?;
    let (piped, warnings) = file.load()?;
    let link = arguments.joining.security(&piped)?;
    if link.is_some() && arguments.observe {
        bail!("--observe would take the commands of the piped that it watches; add --standalone");
    }
    let listen = arguments.admin_port.map_or(arguments.listen, |port| format!("127.0.0.1:{port}"));
    let files = arguments.tls_cert.as_ref().zip(arguments.tls_key.as_ref());
    let identity = files.map(|(chain, key)| tls::Identity::load(chain, key)).transpose()?;
    let data_dir = options.data_dir()?;
    if !data_dir.is_in_use() {
        data_dir.withdraw();
    }
    let store = Store::open(data_dir.path())?;
    let listener = TcpListener::bind(&listen)
        .with_context(|| format!("cannot listen on {listen} (see --listen)"))?;
    let admin_token = data_dir.ensure_admin_token()?;

    let masker = piped.masker().with(admin_token.clone());
    logging::start(file.log_level(&piped), arguments.log_format, masker.clone());
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if let Some(warning) = tls::exposure(listener.local_addr()?, identity.is_some()) {
        tracing::warn!("{warning}");
    }
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(OPEN_FILES_WANTED).max(soft), hard);
    }

    let tools_dir = arguments.tools_dir.unwrap_or_else(|| data_dir.path().join("tools"));
    let settings = Settings {
        masker,
        tools_dir: std::path::absolute(tools_dir)?,
        link,
        observing: arguments.observe,
        observe: logging::observe,
        ..settings(piped, data_dir.path())?
    };
    let api = penstock_server::Options {
        admin_token,
        data_dir: data_dir.path().to_owned(),
        allow_faults: arguments.allow_faults,
    };
    let program = settings.program.clone();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.thread_keep_alive(IDLE_THREAD_TIME_MAX).enable_all().build()?;
    let system = actix::System::with_tokio_rt(|| runtime);
    let result = system.block_on(serve(settings, store, listener, identity, api, &data_dir, &file));
    data_dir.withdraw();
    // Dropping the runtime would wait for a fetch that hangs. All that matters is on the disk.
    std::mem::forget(system);
    if result? == Next::Restart {
        let error = Command::new(&program).args(std::env::args_os().skip(1)).exec();
        bail!("cannot start {} again: {error}", program.display());
    }
    Ok(())
}

#[derive(PartialEq)]
enum Next {
    Exit,
    Restart,
}

/// Those of a daemon that tells nobody of its events.
pub(crate) fn settings(piped: Piped, data_dir: &Path) -> Result<Settings> {
    Ok(Settings {
        masker: piped.masker(),
        piped,
        data_dir: data_dir.to_owned(),
        tools_dir: data_dir.join("tools"),
        program: std::env::current_exe().context("cannot find this binary, to start plugins")?,
        builtins: BUILTINS,
        link: None,
        observing: false,
        observe: |_, _| {},
    })
}

async fn serve(
    settings: Settings,
    store: Store,
    listener: TcpListener,
    identity: Option<tls::Identity>,
    api: penstock_server::Options,
    data_dir: &DataDir,
    file: &PipedFile,
) -> Result<Next> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut signalled =
        async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    let daemon = Daemon::start(settings, store).await?;
    let journal = daemon.services().journal.clone();

    let scheme = if identity.is_some() { "https" } else { "http" };
    let address = format!("{scheme}://{}", reachable(listener.local_addr()?));
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?
        .tap_io(|stream| drop(stream.set_nodelay(true)));
    let router = penstock_server::router(daemon.services().clone(), api)?;
    let certificate = identity.as_ref().map(|identity| identity.certificate.clone());
    match identity {
        Some(identity) => tokio::spawn(axum::serve(identity.guard(listener), router).into_future()),
        None => tokio::spawn(axum::serve(listener, router).into_future()),
    };
    data_dir.announce(&address, certificate.as_deref())?;
    tracing::info!("serving on {address}, with data in {}", data_dir.path().display());
    actix::spawn(systemd::report_for_duty(daemon.services().clone()));

    let mut next = Next::Exit;
    tokio::select! {
        () = file.follow(daemon.services()) => {}
        () = daemon.services().restart_requested() => {
            tracing::info!("restarting, as the control plane asks");
            next = Next::Restart;
        }
        cause = journal.failed() => bail!("stopping, as the log cannot be written: {cause}"),
        () = signalled() => tracing::info!("stopping; unfinished deployments carry on at the next start"),
    }
    // To systemd the same process carries on, and one that has said it is stopping must end.
    if next == Next::Exit {
        systemd::stopping();
    }
    tokio::select! {
        () = daemon.stop() => tracing::info!("stopped"),
        () = signalled() => {
            tracing::warn!("leaving at once; the keepers will stop the plugins");
            next = Next::Exit;
        }
    }
    Ok(next)
}

/// "Every interface" is no address to connect to.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}
