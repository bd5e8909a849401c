//! The plugin's gRPC server, from binding its port to shutting down.

mod execute;
mod inputs;
mod observe;
mod outlook;
mod plan;
mod running;

use std::net::Ipv4Addr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::FutureExt;
use penstock_protocol::MESSAGE_BYTES_MAX;
use penstock_protocol::deployment::deployment_service_server::DeploymentServiceServer;
use penstock_protocol::extensions::change_service_server::ChangeServiceServer;
use penstock_protocol::extensions::describe_service_server::DescribeServiceServer;
use penstock_protocol::extensions::drift_service_server::DriftServiceServer;
use penstock_protocol::extensions::stop_service_server::StopServiceServer;
use penstock_protocol::extensions::traffic_service_server::TrafficServiceServer;
use penstock_protocol::extensions::validate_service_server::ValidateServiceServer;
use penstock_protocol::livestate::livestate_service_server::LivestateServiceServer;
use penstock_protocol::planpreview::plan_preview_service_server::PlanPreviewServiceServer;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::service::{InterceptorLayer, Routes};
use tonic::transport::Channel;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use self::running::Running;
use crate::launch::Settings;
use crate::server::Method;
use crate::{Plugin, Result, Server, host};

/// How long the last replies get to leave. A client that is awake hangs up well within it.
const FAREWELL_MAX: Duration = Duration::from_millis(100);

type Reply<T> = Result<Response<T>, Status>;

/// Implements every service. Those that the plugin does not offer answer UNIMPLEMENTED.
struct Service<P: Plugin>(Arc<State<P>>);

struct State<P: Plugin> {
    server: Server<P>,
    settings: Settings<P>,
    host: Channel,
    /// Only Penstock launches plugins with a token.
    under_penstock: bool,
    running: Running,
}

pub(crate) async fn serve<P: Plugin>(
    server: Server<P>,
    settings: Settings<P>,
    host_address: &str,
    token: Option<Vec<u8>>,
) -> Result<()> {
    // Before the port opens, since the host may signal as soon as it has.
    let mut terminate = signal(SignalKind::terminate()).context("cannot catch SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot catch SIGINT")?;

    let host = host::channel(host_address)?;
    let incoming = listen(settings.port).await?;
    let (under_penstock, running) = (token.is_some(), Running::default());
    let state = Arc::new(State { server, settings, host, under_penstock, running });

    let authorization = token.map(|token| [b"Bearer ", &token[..]].concat());
    let hang_up = CancellationToken::new();
    let serving = tonic::transport::Server::builder()
        .layer(InterceptorLayer::new(move |call| authorize(call, authorization.as_deref())))
        .add_routes(routes(&state))
        .serve_with_incoming_shutdown(incoming, hang_up.cancelled());
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        state.running.shut_down().await;
        hang_up.cancel();
        tokio::time::sleep(FAREWELL_MAX).await;
    };
    tokio::select! {
        served = serving => served.context("the gRPC server failed"),
        () = shutdown => Ok(()),
    }
}

async fn listen(port: u16) -> Result<TcpIncoming> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
    if port == 0 {
        crate::report(format_args!("listening on {}", listener.local_addr()?));
    }
    Ok(TcpIncoming::from(listener).with_nodelay(Some(true)))
}

fn routes<P: Plugin>(state: &Arc<State<P>>) -> Routes {
    let service = || Service(Arc::clone(state));
    let limit = MESSAGE_BYTES_MAX;
    Routes::new(DeploymentServiceServer::new(service()).max_decoding_message_size(limit))
        .add_service(LivestateServiceServer::new(service()).max_decoding_message_size(limit))
        .add_service(DriftServiceServer::new(service()).max_decoding_message_size(limit))
        .add_service(PlanPreviewServiceServer::new(service()).max_decoding_message_size(limit))
        .add_service(TrafficServiceServer::new(service()).max_decoding_message_size(limit))
        .add_service(ChangeServiceServer::new(service()))
        .add_service(DescribeServiceServer::new(service()))
        .add_service(ValidateServiceServer::new(service()).max_decoding_message_size(limit))
        .add_service(StopServiceServer::new(service()))
}

fn authorize(call: Request<()>, expected: Option<&[u8]>) -> Result<Request<()>, Status> {
    let given = call.metadata().get("authorization").map_or(&[][..], |value| value.as_bytes());
    match expected {
        Some(expected) if !bool::from(given.ct_eq(expected)) => {
            Err(Status::unauthenticated("this plugin answers only the host that started it"))
        }
        _ => Ok(call),
    }
}

impl<P: Plugin> State<P> {
    /// Calls the author's code, whose panic becomes an error like any other.
    async fn call<I: Sync, O>(&self, method: Method<P, I, O>, input: &I) -> Result<O> {
        let called = AssertUnwindSafe(async { method(&self.server.plugin, input).await });
        called.catch_unwind().await.unwrap_or_else(|panic| {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
            Err(anyhow!("the plugin panicked: {}", message.unwrap_or("no message")))
        })
    }
}

/// A status travels in a header, which is small, and percent-encoding may triple its length.
fn internal(error: anyhow::Error) -> Status {
    const STATUS_BYTES_MAX: usize = 2048;
    let message = format!("{error:#}");
    Status::internal(&message[..message.floor_char_boundary(STATUS_BYTES_MAX)])
}

fn not_offered(what: &str) -> Status {
    Status::unimplemented(format!("this plugin does not offer {what}"))
}
