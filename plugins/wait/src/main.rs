//! The wait plugin as a program of its own.

fn main() -> std::process::ExitCode {
    penstock_plugin_wait::main(std::env::args_os().skip(1).collect())
}
