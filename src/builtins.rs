//! The plugins inside this binary. Nothing else in Penstock names one.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Context;
use penstock_actors::Builtin;

pub(crate) const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "host",
        stages: penstock_plugin_host::STAGES,
        on_demand: false,
        default: true,
        main: penstock_plugin_host::main,
    },
    on_demand("script", penstock_plugin_script::STAGES, penstock_plugin_script::main),
    on_demand("wait", penstock_plugin_wait::STAGES, penstock_plugin_wait::main),
    on_demand("approval", penstock_plugin_approval::STAGES, penstock_plugin_approval::main),
];

const fn on_demand(
    name: &'static str,
    stages: &'static [&'static str],
    main: fn(Vec<OsString>) -> ExitCode,
) -> Builtin {
    Builtin { name, stages, on_demand: true, default: false, main }
}

pub(crate) fn run(name: &str, arguments: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let builtin = BUILTINS.iter().find(|builtin| builtin.name == name);
    Ok((builtin.with_context(|| format!("no plugin named {name} is built in"))?.main)(arguments))
}
