//! Writes a changed tree with as much of the old text as still fits.
//!
//! An entry that says what it said before is copied, wherever it has moved to. The others are
//! written afresh. Then each comment and blank line that was not copied goes back beside the entry
//! that it was on, or above the one that it led up to.

use std::collections::{BTreeMap, HashSet};

use penstock_yaml::{Entry, Node, Value};

use super::layout::{Block, Layout, indent_of, is_content};
use super::spelling::{self, comment};

/// A move can put an alias before its anchor, or change what the anchor stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copying {
    Everything,
    ExceptAliases,
    Nothing,
}

/// `old` is the documents of `source`, and `new` what each is to become.
pub(super) fn rewrite(source: &str, old: &[Node], new: &[Node], copying: Copying) -> String {
    let lines: Vec<&str> = source.lines().collect();
    let is_marker = |line: &&str| line.starts_with("---") || line.trim_end() == "...";
    let (mut written, mut done) = (Vec::new(), 0);
    for (old, new) in old.iter().zip(new).filter(|(old, new)| old != new) {
        let first = old.line.min(lines.len());
        let start = lines[..first].iter().rposition(is_marker).map_or(0, |at| at + 1).max(done);
        let end = lines[first..].iter().position(is_marker).map_or(lines.len(), |at| first + at);
        written.extend(lines[done..start].iter().map(|line| (*line).to_owned()));
        done = end.max(start);
        if serde_json::from_str::<serde_json::Value>(&lines[start..done].join("\n")).is_ok() {
            written.push(spelling::json(new, 0));
            continue;
        }
        let layout = Layout::new(&lines[..done], old);
        let spec = old.entry("spec").and_then(|spec| layout.blocks.get(&spec.line)?.step);
        let step = spec.filter(|step| *step > 0).unwrap_or(2);
        let mut writer = Writer { lines: &lines, layout: &layout, copying, step, out: Vec::new() };
        writer.entries(new.entries(), 0);
        written.extend(writer.with_comments(start + 1, done));
    }
    written.extend(lines[done..].iter().map(|line| (*line).to_owned()));
    // A block of text that was last in a file with no final line break has none of its own.
    written.join("\n") + if source.ends_with('\n') { "\n" } else { "" }
}

struct Writer<'a> {
    lines: &'a [&'a str],
    layout: &'a Layout<'a>,
    copying: Copying,
    /// The file's own indentation.
    step: usize,
    out: Vec<Line>,
}

struct Line {
    text: String,
    /// The old line that it stands for.
    origin: usize,
    fit: Fit,
}

/// How well a new line stands for an old one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Copied,
    SameKey,
    /// It was only made because of that line.
    Derived,
}

impl Writer<'_> {
    fn entries(&mut self, entries: &[Entry], indent: usize) {
        for entry in entries {
            let block = self.layout.blocks.get(&entry.line).filter(|b| b.entry.key == entry.key);
            match block {
                Some(block) if self.may_copy(block, entry) => self.copy(block, indent),
                _ => self.entry(entry, block, indent),
            }
        }
    }

    fn may_copy(&self, block: &Block, entry: &Entry) -> bool {
        let text = || self.lines[entry.line - 1..block.end].join("\n");
        block.entry.node == entry.node
            && match self.copying {
                Copying::Everything => true,
                Copying::ExceptAliases => spelling::aliases(&text()) == 0,
                Copying::Nothing => false,
            }
    }

    fn copy(&mut self, block: &Block, indent: usize) {
        for origin in block.entry.line..=block.end {
            let line = self.lines[origin - 1];
            let margin = if origin == block.entry.line { block.indent } else { indent_of(line) };
            let text = match &line[margin.min(block.indent)..] {
                "" => String::new(),
                content => " ".repeat(indent) + content,
            };
            self.out.push(Line { text, origin, fit: Fit::Copied });
        }
    }

    fn entry(&mut self, entry: &Entry, block: Option<&Block>, indent: usize) {
        let head = format!("{}{}:", " ".repeat(indent), spelling::key(&entry.key));
        let is_same = |block: &Block| entry.node.text().is_none() || block.entry.node == entry.node;
        let fit = if block.is_some_and(is_same) { Fit::SameKey } else { Fit::Derived };
        let mut start = |text| self.out.push(Line { text, origin: entry.line, fit });
        let step = block.and_then(|block| block.step).unwrap_or(self.step);
        match &entry.node.value {
            Value::Map(entries) if !entries.is_empty() => {
                start(head);
                self.entries(entries, indent + step.max(1));
            }
            Value::List(items) if items.iter().any(|item| !item.entries().is_empty()) => {
                start(head);
                items.iter().for_each(|item| self.item(item, indent + step));
            }
            _ => start(format!("{head} {}", spelling::inline(&entry.node))),
        }
    }

    fn item(&mut self, item: &Node, indent: usize) {
        let first = self.out.len();
        self.entries(item.entries(), indent + 2);
        match self.out.get_mut(first) {
            Some(line) => line.text.replace_range(indent..indent + 2, "- "),
            None => {
                let text = format!("{}- {}", " ".repeat(indent), spelling::inline(item));
                self.out.push(Line { text, origin: item.line, fit: Fit::Derived });
            }
        }
    }

    /// The new lines, with what the old lines `first..=last` held besides their values.
    fn with_comments(mut self, first: usize, last: usize) -> Vec<String> {
        let mut homes = BTreeMap::new();
        for (position, line) in self.out.iter().enumerate() {
            let home = homes.entry(line.origin).or_insert((line.fit, position));
            *home = (*home).min((line.fit, position));
        }
        let is_copy = |line: &&Line| line.fit == Fit::Copied;
        let copied: HashSet<_> = self.out.iter().filter(is_copy).map(|line| line.origin).collect();
        let mut above = vec![Vec::new(); self.out.len() + 1];
        for number in (first..=last).filter(|number| !copied.contains(number)) {
            let old = self.lines[number - 1];
            let remark = comment(old);
            let next = homes.range(number..).next();
            match (remark, next) {
                (None, _) if is_content(old) => {}
                (Some(remark), Some((origin, (_, position)))) if *origin == number => {
                    self.out[*position].text += &format!(" {remark}");
                }
                (_, Some((origin, (_, position)))) => {
                    let position = self.first_made_for(*origin, *position);
                    let margin = " ".repeat(indent_of(&self.out[position].text));
                    above[position].push(remark.map(|remark| margin + remark).unwrap_or_default());
                }
                (_, None) if is_content(old) => {
                    above[self.out.len()].extend(remark.map(Into::into))
                }
                (_, None) => above[self.out.len()].push(old.to_owned()),
            }
        }
        let lines = self.out.into_iter().map(|line| Some(line.text)).chain([None]);
        above
            .into_iter()
            .zip(lines)
            .flat_map(|(above, line)| above.into_iter().chain(line))
            .collect()
    }

    /// Steps back over the new keys that were put around the line at `position`, so that a heading
    /// stays above them.
    fn first_made_for(&self, origin: usize, position: usize) -> usize {
        let wraps = |line: &&Line| line.origin == origin && line.fit == Fit::Derived;
        position - self.out[..position].iter().rev().take_while(wraps).count()
    }
}
