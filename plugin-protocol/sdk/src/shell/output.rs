//! Carries a command's output to the stage's log, a line to a block.
//!
//! Line ends stay in, so the blocks joined are the output again. The host relies on that to mask a
//! secret that spans several.

use std::io::{self, PipeWriter};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio_util::sync::CancellationToken;

use crate::Log;
use crate::log::BLOCK_BYTES_MAX;

/// After this much silence, an unfinished line such as a prompt is shown as it is.
const PAUSE: Duration = Duration::from_millis(200);

/// The most that a pipe can hold. What follows that, after a command has ended, is not its own.
const PIPE_BYTES_MAX: usize = 1024 * 1024;

pub(super) fn pipe() -> io::Result<(Receiver, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    Ok((Receiver::from_owned_fd(reader.into())?, writer))
}

/// Forwards until the command has `ended`, rather than until the pipe closes: a process left in
/// the background may hold it open for ever.
pub(super) async fn forward(mut pipe: Receiver, log: &Log, ended: &CancellationToken) {
    let mut lines = Lines::default();
    let mut buffer = vec![0; BLOCK_BYTES_MAX];
    loop {
        let blocks = tokio::select! {
            biased;
            () = ended.cancelled() => break,
            read = pipe.read(&mut buffer) => match read {
                Ok(count @ 1..) => lines.push(&buffer[..count]),
                _ => break,
            },
            () = tokio::time::sleep(PAUSE), if !lines.unfinished.is_empty() => vec![lines.cut()],
        };
        write(log, blocks).await;
    }

    // Asks the kernel itself, since tokio may not yet have heard that the pipe is readable.
    let mut drained = 0;
    while drained < PIPE_BYTES_MAX
        && let Ok(count @ 1..) = nix::unistd::read(&pipe, &mut buffer)
    {
        drained += count;
        write(log, lines.push(&buffer[..count])).await;
    }
    log.info(String::from_utf8_lossy(&lines.unfinished)).await;

    // Closing the pipe would kill a background process with SIGPIPE at its next write.
    tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
}

async fn write(log: &Log, blocks: Vec<String>) {
    for block in blocks {
        log.info(block).await;
    }
}

/// Splits bytes into lines of valid UTF-8 and bounded length.
#[derive(Default)]
struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut blocks = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() >= BLOCK_BYTES_MAX {
                blocks.push(self.cut());
            }
        }
        blocks
    }

    /// Takes all that is held, except the start of a character whose end is yet to come.
    fn cut(&mut self) -> String {
        let tail = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let incomplete = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let end = self.unfinished.len() - if incomplete { tail.len() } else { 0 };
        let block = String::from_utf8_lossy(&self.unfinished[..end]).into_owned();
        self.unfinished.drain(..end);
        block
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_held_until_it_ends() {
        let mut lines = Lines::default();
        assert_eq!(lines.push(b"one\n\ntw"), ["one\n", "\n"]);
        assert_eq!(lines.push(b"o\xff\n"), ["two\u{fffd}\n"]);
    }

    #[test]
    fn a_cut_never_splits_a_character() {
        let mut lines = Lines::default();
        assert!(lines.push(&"a€".as_bytes()[..3]).is_empty());
        assert_eq!(lines.cut(), "a");
        assert_eq!(lines.push(&"a€\n".as_bytes()[3..]), ["€\n"]);
    }

    #[test]
    fn an_endless_line_is_not_held() {
        let mut lines = Lines::default();
        assert_eq!(lines.push(&[b'x'; BLOCK_BYTES_MAX]), ["x".repeat(BLOCK_BYTES_MAX)]);
    }
}
