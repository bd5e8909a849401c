//! The test plugin as a program of its own.

fn main() -> std::process::ExitCode {
    penstock_test_plugin::main(std::env::args_os().skip(1).collect())
}
