//! `penstock store`: looking after the data directory.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use penstock_store::{Backup, Named, Repaired};

use crate::Options;
use crate::client::Client;
use crate::output::Table;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the log, what lies beside it and the Git mirrors to one file; the daemon may be running
    Backup {
        /// The file to write. It holds plugins' data and your repositories, so it is private
        #[arg(long, value_name = "PATH")]
        out: PathBuf,
    },
    /// Fill an empty data directory from a backup
    Restore {
        /// A file that `store backup` wrote
        path: PathBuf,
    },
    /// Give back the space that retention has freed; the daemon must be stopped
    Compact,
    /// Salvage a damaged data directory into a new one, and say what was lost
    Repair {
        /// An empty directory. The original is never changed
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

pub(crate) fn run(command: Command, options: &Options) -> Result<()> {
    let here = || {
        let remote =
            "this command works on a --data-dir, not through --address or PENSTOCK_ADDRESS";
        ensure!(options.address.is_none(), remote);
        Ok(options.data_dir()?.path().to_owned())
    };
    let backup = |title, path: &Path, backup: Backup| {
        options.output.show(&backup, |backup, table| {
            table.field(title, path.display());
            table.field("Up to event", backup.last_seq);
            table.field("Backup's size", size(backup.bytes));
        })
    };
    match command {
        Command::Backup { out } => backup("Written", &out, back_up(&out, options)?),
        Command::Restore { path } => {
            let data_dir = here()?;
            backup("Restored", &data_dir, penstock_store::restore(&path, &data_dir)?)
        }
        Command::Compact => {
            options.output.show(&penstock_store::compact(&here()?)?, |log, table| {
                table.field("Before", size(log.bytes_before));
                table.field("After", size(log.bytes_after));
            })
        }
        Command::Repair { out } => {
            let repaired = penstock_store::repair(&here()?, &out)?;
            options.output.show(&repaired, |repaired, table| losses(repaired, &out, table))
        }
    }
}

/// The file gets its name only once it is complete and has been read back, so a failure never
/// costs the backup that was there before.
fn back_up(out: &Path, options: &Options) -> Result<Backup> {
    let cannot = || format!("cannot write the backup {}", out.display());
    super::check_out(out, "a backup", |out| penstock_store::check_backup(out).is_ok(), options)?;
    let out = std::path::absolute(out).with_context(cannot)?;
    let directory = out.parent().with_context(cannot)?;
    let incoming = tempfile::Builder::new().prefix(".backup-").tempfile_in(directory);
    let mut incoming = incoming.with_context(cannot)?;
    match options.data_dir() {
        Ok(data_dir) if options.address.is_none() && !data_dir.is_in_use() => {
            penstock_store::back_up_stopped(data_dir.path(), BufWriter::new(incoming.as_file()))?;
        }
        _ => {
            let mut download = Client::new(options)?.download(&["store", "backup"])?;
            io::copy(&mut download, incoming.as_file_mut()).with_context(cannot)?;
        }
    }
    incoming.as_file().sync_all().with_context(cannot)?;
    let backup = penstock_store::check_backup(incoming.path())?;
    incoming.persist(&out).with_context(cannot)?;
    File::open(directory).and_then(|directory| directory.sync_all()).with_context(cannot)?;
    Ok(backup)
}

fn losses(repaired: &Repaired, out: &Path, table: &mut Table) {
    let &Repaired { first_seq: first, last_seq: last, acknowledged_seq, .. } = repaired;
    table.field("Written", out.display());
    table.field("Kept", if first > last { "no events".into() } else { events(first, last) });
    let lost = match acknowledged_seq {
        Some(acknowledged) if acknowledged > last => events(last + 1, acknowledged),
        Some(_) if repaired.base_lost => String::new(),
        Some(_) => "no events".to_owned(),
        None => format!("any events after {last}; without the head file their number is unknown"),
    };
    table.field("Lost", lost);
    if repaired.base_lost {
        table.field("Lost", format_args!("the events before {first}, but for those in archives/"));
    }
    let mut list = |title, deployments: &[Named]| {
        for Named { id, application } in deployments {
            table.field(title, format_args!("deployment {id} of {application}"));
        }
    };
    list("Lost events of", &repaired.affected_deployments);
    list("Will carry on", &repaired.unfinished_deployments);
    repaired.damaged_files.iter().for_each(|file| table.field("Left out, damaged", file.display()));
}

fn events(first: u64, last: u64) -> String {
    if first == last { format!("event {first}") } else { format!("events {first} to {last}") }
}

fn size(bytes: u64) -> String {
    format!("{:.2} MB", bytes as f64 / 1e6)
}
