//! How the rows of an update are shared among threads.
//!
//! A row's passes do not depend on other rows, so any thread can take it. (Where rows form
//! sequences, each share is then moved to whole ones.) A gradient is a sum over
//! rows, and its order must not depend on the threads, so it is found in one of two ways:
//!
//! - Where weights are few beside the activations, as in convolutions and in small dense networks
//!   with large batches, a fixed set of *chunks* of rows each find a gradient, and those are added.
//! - Elsewhere each piece of the weights reads the activations of all the rows.

use std::ops::Range;

use super::program::Program;
use crate::Inputs;

/// Lines of weights that a core can read again at little cost: 1 MB.
const CACHED: usize = 16_384;
/// Unused rows of the tape that keep one core's prefetcher off the rows of the next.
const GAP: usize = 16;

/// Share `i` of `0..rows` in `parts` nearly equal ranges.
pub fn share(rows: usize, parts: usize, i: usize) -> Range<usize> {
    if parts == 1 { 0..rows } else { rows * i / parts..rows * (i + 1) / parts }
}

/// How the dense layers' work is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Each thread takes some of this many chunks. On the tape, it has its own rows of all three
    /// passes together, and then a gap.
    Chunks(usize),
    /// Each thread takes a share of each pass, so that rows stay with it from first to last. On the
    /// tape, the passes stand one after another.
    EachPass,
    /// The same tape is cut up as a whole, so that each thread reads as few weights as it can.
    EndToEnd,
}

#[derive(Clone, Copy, Debug)]
pub struct Division {
    /// The learned rows, the other online rows, and the target rows.
    pub rows: [usize; 3],
    pub threads: usize,
    pub split: Split,
    /// The chunks that the learned rows make in the convolutions.
    pub conv_chunks: usize,
}

impl Division {
    /// Shares the rows among up to `threads` threads.
    pub fn new(program: &Program, rows: [usize; 3], threads: usize) -> Self {
        let (learned, layout, convs) = (rows[0], &program.layout, program.convs);
        let is_large = learned.saturating_mul(program.work) >= 4_000_000;
        let dense_lines = layout.means - layout.stages[convs].start;
        let split = if convs == 0
            && program.lookup.is_none()
            // A small batch may be one sequence, which would all fall in one chunk.
            && (!program.has_cell || learned >= 256)
            && is_large
            && dense_lines <= (128 * learned).min(CACHED / 2)
        {
            // A cell needs several sequences in a chunk, to share its reading of the weights.
            let pair_rows = if program.has_cell { 1024 } else { 128 };
            Split::Chunks(2 * (learned / pair_rows).clamp(1, 8))
        } else if dense_lines <= CACHED || learned >= 64 * threads {
            Split::EachPass
        } else {
            Split::EndToEnd
        };
        let threads = if let Split::Chunks(count) = split { threads.min(count) } else { threads };
        let conv_chunks = match convs {
            0 => 0,
            _ => learned.div_ceil(program.chunk_rows()).next_multiple_of(4).min(learned),
        };
        Self { rows, threads, split, conv_chunks }
    }

    pub fn is_by_chunks(&self) -> bool {
        matches!(self.split, Split::Chunks(_))
    }

    /// The chunks that the learned rows make in the dense layers' backward pass.
    pub fn dense_chunks(&self) -> usize {
        if let Split::Chunks(count) = self.split { count } else { self.threads }
    }

    /// The pieces whose gradient one product finds. A large batch is dear to read again for each.
    pub fn pieces_at_once(&self) -> usize {
        if self.is_by_chunks() { 1 } else { (self.rows[0] / 64).clamp(1, 8) }
    }

    /// The unused rows of the tape after each thread's own.
    pub fn gap(&self) -> usize {
        if self.is_by_chunks() { GAP } else { 0 }
    }

    pub fn tape_rows(&self) -> usize {
        self.rows.iter().sum::<usize>() + self.dense_chunks() * self.gap()
    }

    /// The rows of each pass that a thread takes through the dense layers.
    #[inline]
    pub fn forward_rows(
        &self,
        program: &Program,
        passes: [Inputs; 3],
        thread: usize,
    ) -> [Range<usize>; 3] {
        let rows = match self.split {
            Split::Chunks(count) => {
                let own = share(count, self.threads, thread);
                self.rows.map(|rows| rows * own.start / count..rows * own.end / count)
            }
            Split::EachPass => self.rows.map(|rows| share(rows, self.threads, thread)),
            Split::EndToEnd => {
                let mut rest = share(self.rows.iter().sum(), self.threads, thread);
                self.rows.map(|rows| {
                    let own = rest.start.min(rows)..rest.end.min(rows);
                    rest = rest.start - own.start..rest.end - own.end;
                    own
                })
            }
        };
        std::array::from_fn(|pass| match rows[pass].clone() {
            // The target's shares move the other way, so a long sequence's two passes run side by side.
            Range { start, end } if pass == 2 && program.has_cell => {
                passes[2].last_sequence(start)..passes[2].last_sequence(end)
            }
            rows => program.whole(passes[pass], rows),
        })
    }
}
