//! How the demo speaks. Colour and the line that shows work in progress are for terminals only.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;

use super::Stop;
use crate::output::{line, plain};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// Time to read a line or two.
const BEAT: Duration = Duration::from_millis(1500);

/// The values are the terminal's codes.
#[derive(Clone, Copy)]
pub(super) enum Ink {
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

pub(super) struct Narrator {
    terminal: bool,
    coloured: bool,
    paced: bool,
    stop: Stop,
    /// How often the busy line has been drawn since it was last erased.
    frames: Cell<usize>,
}

impl Narrator {
    pub(super) fn new(paced: bool, stop: Stop) -> Self {
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let terminal = io::stdout().is_terminal() && !dumb;
        let coloured = terminal && std::env::var_os("NO_COLOR").is_none_or(|no| no.is_empty());
        Self { terminal, coloured, paced: paced && terminal, stop, frames: Cell::new(0) }
    }

    pub(super) fn heading(&self, text: impl Display) -> Result<()> {
        self.write(format_args!("\n{}", self.paint(Ink::Bold, text)))
    }

    /// A sentence of the story.
    pub(super) fn say(&self, text: impl Display) -> Result<()> {
        self.show(plain(&text.to_string()))?;
        self.pause()
    }

    /// What a scene has shown to be true.
    pub(super) fn conclude(&self, text: impl Display) -> Result<()> {
        self.show(self.paint(Ink::Green, text))?;
        self.pause()?;
        self.pause()
    }

    /// A command and what it printed.
    pub(super) fn transcript(&self, command: impl Display, output: &str) -> Result<()> {
        self.show(format_args!("\n{}", self.paint(Ink::Cyan, format_args!("$ {command}"))))?;
        output.lines().try_for_each(|text| self.show(self.paint(Ink::Faint, text)))?;
        self.write("")?;
        self.pause()
    }

    pub(super) fn aside(&self, text: impl Display) -> Result<()> {
        self.write(self.paint(Ink::Faint, text))
    }

    /// Indents text that is already painted, or plain.
    pub(super) fn show(&self, text: impl Display) -> Result<()> {
        (text.to_string().split('\n'))
            .try_for_each(|text| self.write(format!("   {text}").trim_end()))
    }

    /// Draws a line that the next one replaces.
    pub(super) fn busy(&self, text: impl Display) -> Result<()> {
        if self.terminal {
            let frame = self.frames.replace(self.frames.get() + 1);
            let spinner = self.paint(Ink::Cyan, SPINNER[frame % SPINNER.len()]);
            let text = plain(&text.to_string()).replace('\n', " ");
            // With wrapping off, since only the last row of a wrapped line could be erased.
            write!(io::stdout(), "\r\x1b[K\x1b[?7l     {spinner} {text}\x1b[?7h")?;
            io::stdout().flush()?;
        }
        Ok(())
    }

    pub(super) fn erase(&self) {
        if self.frames.take() > 0 {
            let _ = write!(io::stdout(), "\r\x1b[K").and_then(|()| io::stdout().flush());
        }
    }

    pub(super) fn paint(&self, ink: Ink, text: impl Display) -> String {
        let text = plain(&text.to_string());
        if self.coloured { format!("\x1b[{}m{text}\x1b[0m", ink as u8) } else { text }
    }

    fn pause(&self) -> Result<()> {
        self.stop.sleep(if self.paced { BEAT } else { Duration::ZERO })
    }

    fn write(&self, text: impl Display) -> Result<()> {
        self.erase();
        line(text)
    }
}
