//! One benchmark's figures, as a table.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use tabwriter::TabWriter;

#[derive(Default)]
pub(crate) struct Report(String);

impl Report {
    /// A row. `value` carries its unit, and tabs in it make further columns.
    pub(crate) fn figure(&mut self, what: impl Display, value: impl Display) {
        self.0 += &format!("  {what}\t{value}\n");
    }

    /// A row of percentiles, by nearest rank: below 100 samples, p99 is the worst.
    pub(crate) fn spread(&mut self, what: impl Display, mut samples: Vec<Duration>) {
        samples.sort();
        let count = samples.len();
        let [p50, p99, worst] = [50, 99, 100].map(|rank| samples[(count * rank).div_ceil(100) - 1]);
        self.figure(what, format!("p50 {p50:.1?}\tp99 {p99:.1?}\tworst {worst:.1?}\tof {count}"));
    }

    pub(crate) fn print(self) -> io::Result<()> {
        let mut aligned = TabWriter::new(io::stdout().lock());
        writeln!(aligned, "{}", self.0)?;
        aligned.flush()
    }
}
