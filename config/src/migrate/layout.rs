//! Which lines of a file each entry of its block mappings takes up.

use std::collections::HashMap;

use penstock_yaml::{Entry, Node, Value};

/// An entry that starts a line, apart from the dashes of the lists around it.
pub(super) struct Block<'a> {
    pub(super) entry: &'a Entry,
    /// The column of its key.
    pub(super) indent: usize,
    /// Its last line. The comments that lead up to the next entry are not its own.
    pub(super) end: usize,
    /// How much further in its members, or its items' dashes, start.
    pub(super) step: Option<usize>,
}

pub(super) struct Layout<'a> {
    lines: &'a [&'a str],
    /// By first line.
    pub(super) blocks: HashMap<usize, Block<'a>>,
}

pub(super) fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

pub(super) fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

impl<'a> Layout<'a> {
    /// For a document that ends on the last of `lines`.
    pub(super) fn new(lines: &'a [&'a str], root: &'a Node) -> Self {
        let mut layout = Self { lines, blocks: HashMap::new() };
        let above = lines[..root.line - 1].iter().rev().take_while(|line| !line.starts_with("---"));
        if !above.filter(|line| is_content(line)).any(|line| line.contains('{')) {
            layout.survey(root, 0, lines.len());
        }
        layout
    }

    /// Whatever lies outside the lines `after + 1..=last` came by an alias, and has no place here.
    fn survey(&mut self, node: &'a Node, after: usize, last: usize) {
        node.items().iter().for_each(|item| self.survey(item, after, last));
        for entry in node.entries().iter().filter(|entry| (after + 1..=last).contains(&entry.line))
        {
            let Some(block) = self.block(entry).filter(|_| !self.blocks.contains_key(&entry.line))
            else {
                continue;
            };
            let (end, has_members) = (block.end, block.step.is_some());
            self.blocks.insert(entry.line, block);
            if has_members {
                self.survey(&entry.node, entry.line, end);
            }
        }
    }

    fn block(&self, entry: &'a Entry) -> Option<Block<'a>> {
        let first = self.lines.get(entry.line - 1)?;
        let content = first.trim_start_matches([' ', '-']);
        let rest = content.trim_start_matches(['"', '\'']).strip_prefix(&entry.key)?;
        let value = rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?;
        let indent = first.len() - content.len();

        let is_list = matches!(entry.node.value, Value::List(_));
        let is_scalar = matches!(entry.node.value, Value::Scalar(_));
        let (mut end, mut body) = (entry.line, None);
        for (number, line) in (entry.line + 1..).zip(&self.lines[entry.line..]) {
            let (column, text) = (indent_of(line), line.trim());
            let is_own = column > indent
                || (column == indent && is_list && (text == "-" || text.starts_with("- ")))
                || (column == indent && text.starts_with([']', '}']));
            if is_content(line) && !is_own {
                break;
            }
            // In a block of text, a line that starts with `#` is text.
            if is_own && (is_content(line) || (!text.is_empty() && (is_scalar || column > indent)))
            {
                end = number;
            }
            body = body.or(is_content(line).then(|| (column - indent, text)));
        }
        let mut words = value.split_whitespace().take_while(|word| !word.starts_with('#'));
        let is_open = !is_scalar && words.all(|word| word.starts_with('&'));
        let body = body.filter(|(_, text)| is_open && !text.starts_with(['{', '[']));
        Some(Block { entry, indent, end, step: body.map(|(step, _)| step) })
    }
}
