//! `penstock plan-preview`: what merging a branch or a commit would deploy.

use std::fmt::Write;

use anyhow::{Result, bail};
use penstock_server::views::{ApplicationPreview, Preview, PreviewRequest, TargetChange};

use crate::Options;
use crate::client::Client;
use crate::output::{Format, line, plain, short, unless_unread};

/// GitHub refuses a comment of more than 65,536 characters. This is the diffs' share of one.
const MARKDOWN_DIFF_BYTES_MAX: usize = 50_000;

#[derive(clap::Args)]
#[group(id = "proposal", required = true, multiple = true, args = ["branch", "commit"])]
pub(crate) struct Arguments {
    /// The branch, as pushed to the repository's remote
    #[arg(long, alias = "head-branch")]
    branch: Option<String>,
    /// The commit's full hash [default: the head of --branch]
    #[arg(long, alias = "head-commit")]
    commit: Option<String>,
    /// The repository's id, if the daemon has several
    #[arg(long, alias = "repo-id", value_name = "ID")]
    repo: Option<String>,
}

pub(crate) fn run(Arguments { branch, commit, repo }: Arguments, options: &Options) -> Result<()> {
    let request = PreviewRequest { repository: repo, branch, commit };
    let preview: Preview = Client::new(options)?.post_at_length(&["plan-preview"], &request)?;
    match options.output {
        Format::Json => options.output.show(&preview, |_, _| {})?,
        Format::Table => unless_unread(line(plain(text(&preview)?.trim_end())))?,
        Format::Markdown => unless_unread(line(plain(markdown(&preview)?.trim_end())))?,
    }
    let failed = preview.applications.iter().filter(|found| found.error.is_some());
    match failed.map(|found| found.name.as_str()).collect::<Vec<_>>() {
        names if names.is_empty() => Ok(()),
        names => bail!("cannot preview {}", names.join(", ")),
    }
}

fn headline(preview: &Preview) -> String {
    let commit = short(Some(&preview.commit));
    match preview.applications.len() {
        0 => format!("{commit} affects no application"),
        1 => format!("{commit} affects 1 application"),
        count => format!("{commit} affects {count} applications"),
    }
}

fn text(preview: &Preview) -> Result<String> {
    let mut out = headline(preview) + "\n";
    for ApplicationPreview { name, file, summary, stages, changes, error, .. } in
        &preview.applications
    {
        writeln!(out, "\n{name} ({file})")?;
        if !summary.is_empty() {
            writeln!(out, "  {summary}")?;
        }
        if !stages.is_empty() {
            writeln!(out, "  stages: {}", stages.join(", "))?;
        }
        for TargetChange { plugin, deploy_target, summary, diff, .. } in changes {
            writeln!(out, "  {plugin} on {deploy_target}: {summary}")?;
            diff.lines().try_for_each(|line| writeln!(out, "    {line}"))?;
        }
        error.iter().try_for_each(|error| writeln!(out, "  error: {error}"))?;
    }
    Ok(out)
}

/// All that comes from the branch or from a plugin is set as code, where it can neither format
/// the comment nor mention anyone.
fn markdown(preview: &Preview) -> Result<String> {
    let mut out = format!("## Plan preview: {}\n", headline(preview));
    let mut room = MARKDOWN_DIFF_BYTES_MAX;
    for ApplicationPreview { name, file, summary, stages, changes, error, .. } in
        &preview.applications
    {
        writeln!(out, "\n### {}\n\n- File: {}", code(name), code(file))?;
        if !summary.is_empty() {
            writeln!(out, "- Plan: {}", code(summary))?;
        }
        if !stages.is_empty() {
            writeln!(out, "- Stages: {}", code(&stages.join(", ")))?;
        }
        error.iter().try_for_each(|error| writeln!(out, "\n**Error**\n\n{}", block("", error)))?;
        for TargetChange { plugin, deploy_target, summary, diff, diff_language, .. } in changes {
            writeln!(out, "\n{} on {}: {}", code(plugin), code(deploy_target), code(summary))?;
            let Some(left) = room.checked_sub(diff.len()) else {
                writeln!(out, "\nThe diff is too long for a comment; `-o table` has all of it.")?;
                continue;
            };
            room = left;
            if !diff.is_empty() {
                let diff = block(diff_language, diff);
                writeln!(out, "\n<details><summary>Diff</summary>\n\n{diff}\n\n</details>")?;
            }
        }
    }
    Ok(out)
}

fn code(text: &str) -> String {
    let fence = fence(text, 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", text.replace('\n', " "))
}

fn block(language: &str, text: &str) -> String {
    let language: String = language.chars().filter(char::is_ascii_alphanumeric).collect();
    format!("{fence}{language}\n{}\n{fence}", text.trim_end(), fence = fence(text, 3))
}

/// More backticks than the text has in a row, so that it cannot close them.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
