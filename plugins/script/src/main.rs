//! The script plugin as a program of its own.

fn main() -> std::process::ExitCode {
    penstock_plugin_script::main(std::env::args_os().skip(1).collect())
}
