//! Masks a log whose blocks may end in the middle of a secret.

use std::collections::VecDeque;
use std::fmt;

use super::Masker;
use super::needles::{Cover, redact, squeeze};

/// Most lines end in a character or two that some secret starts with. Holding those back would
/// stall the log, and letting them through gives next to nothing away.
const MAX_LIVE_TAIL_CHARS: usize = 2;

/// Past either bound the oldest block is released, with its doubtful part masked.
const MAX_HELD_BLOCKS: usize = 1_024;
const MAX_HELD_BYTES: usize = 1 << 20;

/// Takes the blocks of one log in order, and gives them back masked, in order, with their tags.
///
/// A block is held back only while its end could be the start of a secret.
#[derive(Clone)]
pub struct MaskedStream<T> {
    masker: Masker,
    held: VecDeque<Block<T>>,
    held_bytes: usize,
    /// One for each squeezed byte of the held blocks.
    covers: Vec<Cover>,
    /// The squeezed end of the log that could still become a secret, held or not.
    tail: Vec<u8>,
}

#[derive(Clone)]
struct Block<T> {
    text: String,
    squeezed_len: usize,
    tag: T,
}

impl<T> MaskedStream<T> {
    pub(super) fn new(masker: Masker) -> Self {
        Self { masker, held: VecDeque::new(), held_bytes: 0, covers: Vec::new(), tail: Vec::new() }
    }

    /// Adds a block, and returns the blocks that are now safe to store.
    pub fn push(&mut self, text: String, tag: T) -> Vec<(String, T)> {
        let squeezed = squeeze(&text);
        self.held_bytes += text.len();
        self.held.push_back(Block { text, squeezed_len: squeezed.len(), tag });
        self.covers.resize(self.covers.len() + squeezed.len(), Cover::Clear);
        self.tail.extend(squeezed);

        self.masker.cover(&self.tail, &mut self.covers);
        let settled = self.tail.len() - self.masker.open_tail(&self.tail);
        self.tail.drain(..settled);

        let is_live = String::from_utf8_lossy(&self.tail).chars().count() <= MAX_LIVE_TAIL_CHARS;
        self.release(if is_live { 0 } else { self.tail.len() })
    }

    /// Returns the blocks still held. Should more follow, the rest of a secret is still masked.
    pub fn finish(&mut self) -> Vec<(String, T)> {
        self.release(0)
    }

    /// Gives up the blocks that lie before the last `doubtful` squeezed bytes.
    fn release(&mut self, doubtful: usize) -> Vec<(String, T)> {
        let doubt_starts = self.covers.len().saturating_sub(doubtful);
        let (mut released, mut start) = (Vec::new(), 0);
        loop {
            let is_full = self.held.len() > MAX_HELD_BLOCKS || self.held_bytes > MAX_HELD_BYTES;
            let may_go = |block: &mut Block<T>| {
                is_full || block.squeezed_len <= doubt_starts.saturating_sub(start)
            };
            let Some(block) = self.held.pop_front_if(may_go) else { break };
            let end = start + block.squeezed_len;
            Cover::hide(&mut self.covers[doubt_starts.clamp(start, end)..end]);
            released.push((redact(&block.text, &self.covers[start..end]), block.tag));
            self.held_bytes -= block.text.len();
            start = end;
        }
        self.covers.drain(..start);
        released
    }
}

impl<T> fmt::Debug for MaskedStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MaskedStream").field("held", &self.held.len()).finish_non_exhaustive()
    }
}
