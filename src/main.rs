//! The `penstock` binary: the daemon, its command line, its keeper and its built-in plugins.

mod builtins;
mod client;
mod commands;
mod data_dir;
mod examples;
mod files;
mod ids;
mod joining;
mod logging;
mod origin;
mod output;
mod progress;
mod reload;
mod scratch;
mod systemd;
mod terminal;
mod tls;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{
    app, demo, deployment, doctor, event, init, migrate, plan_preview, plugin, replay, run, schema,
    secret, status, store, token, validate,
};
use crate::data_dir::DataDir;
use crate::output::Format;

/// A quarter of the daemon's time under load was glibc's `malloc`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A GitOps delivery engine that survives any restart.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Options {
    /// The daemon's data directory [default: penstock in the XDG state directory]
    #[arg(long, global = true, env = "PENSTOCK_DATA_DIR", value_name = "DIR")]
    data_dir: Option<std::path::PathBuf>,
    /// The URL of a daemon elsewhere; its token goes in PENSTOCK_TOKEN
    #[arg(long, global = true, env = "PENSTOCK_ADDRESS", value_name = "URL")]
    address: Option<String>,
    /// PEM certificates to trust for --address, in place of the system's
    #[arg(long, global = true, env = "PENSTOCK_CA_FILE", value_name = "FILE")]
    ca_file: Option<std::path::PathBuf>,
    /// Tables for people, JSON for scripts, Markdown for plan-preview
    #[arg(short, long, global = true, default_value = "table", value_name = "FORMAT")]
    output: Format,
}

impl Options {
    fn data_dir(&self) -> anyhow::Result<DataDir> {
        DataDir::new(self.data_dir.as_deref())
    }
}

#[derive(Subcommand)]
enum Command {
    /// Watch real commits deploy, fail, roll back and survive a kill -9
    Demo(demo::Arguments),
    /// Write a first Piped file
    Init(init::Arguments),
    /// Check repositories, plugins, deploy targets, tools and the disk
    Doctor(doctor::Arguments),
    /// Run the daemon
    Run(run::Arguments),
    /// Show the daemon's repositories, plugins and actors
    Status,
    /// Look at applications, and sync them
    #[command(subcommand)]
    App(app::Command),
    /// Follow deployments, and act on them
    #[command(subcommand)]
    Deployment(deployment::Command),
    /// Show what merging a branch or a commit would deploy; changes nothing
    PlanPreview(plan_preview::Arguments),
    /// Have the event watcher write a new value into Git
    #[command(subcommand)]
    Event(event::Command),
    /// Make a key pair, and encrypt secrets to keep in Git
    #[command(subcommand)]
    Secret(secret::Command),
    /// Read the event log, of a running daemon, a stopped one or an export
    Replay(replay::Arguments),
    /// Back up, restore, compact and repair the data directory
    #[command(subcommand)]
    Store(store::Command),
    /// Create, list and revoke people's tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Check application files and a Piped file, offline
    Validate(validate::Arguments),
    /// Rewrite PipeCD v0 files as v1
    #[command(subcommand)]
    Migrate(migrate::Command),
    /// List, write, check and publish plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the JSON Schema of a kind of file, for editors
    Schema { kind: schema::Kind },
    /// Print the script by which a shell completes these commands
    Completions { shell: clap_complete::Shell },
    /// Keeps one plugin for the daemon. The name is there for `ps`.
    #[command(hide = true)]
    Keeper { plugin: String },
    /// Runs as a built-in plugin.
    #[command(hide = true)]
    Builtin {
        name: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    // mimalloc gives freed pages back only in the course of later work, so a daemon that fell idle
    // would keep those of its last burst. Giving them back at once halves it, for a little CPU.
    if std::env::var_os("MIMALLOC_PURGE_DELAY").is_none() {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    }
    let Cli { command, options } =
        Cli::from_arg_matches(&examples::add(Cli::command()).get_matches())
            .unwrap_or_else(|error| error.exit());
    if options.output == Format::Markdown && !matches!(command, Command::PlanPreview(_)) {
        Cli::command().error(ErrorKind::InvalidValue, "only plan-preview has -o markdown").exit();
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is quick to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match command {
        Command::Demo(arguments) => demo::run(arguments).map(succeeded),
        Command::Init(arguments) => init::run(arguments, &options).map(succeeded),
        Command::Doctor(arguments) => doctor::run(arguments, &options).map(succeeded),
        Command::Completions { shell } => completions(shell).map(succeeded),
        Command::Run(arguments) => run::run(arguments, &options).map(succeeded),
        Command::Status => status::run(&options).map(succeeded),
        Command::App(command) => app::run(command, &options).map(succeeded),
        Command::Deployment(command) => deployment::run(command, &options).map(succeeded),
        Command::PlanPreview(arguments) => plan_preview::run(arguments, &options).map(succeeded),
        Command::Event(command) => event::run(command, &options).map(succeeded),
        Command::Secret(command) => secret::run(command, &options).map(succeeded),
        Command::Replay(arguments) => replay::run(arguments, &options),
        Command::Store(command) => store::run(command, &options).map(succeeded),
        Command::Token(command) => token::run(command, &options).map(succeeded),
        Command::Validate(arguments) => validate::run(arguments, None, &options).map(succeeded),
        Command::Migrate(command) => migrate::run(command, &options).map(succeeded),
        Command::Plugin(command) => plugin::run(command, &options).map(succeeded),
        Command::Schema { kind } => schema::run(kind).map(succeeded),
        Command::Keeper { .. } => Ok(penstock_actors::keeper::main()),
        Command::Builtin { name, arguments } => builtins::run(&name, arguments),
    };
    result.unwrap_or_else(|error| output::fail(&error))
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "penstock", &mut script);
    output::line(String::from_utf8(script)?.trim_end())
}
