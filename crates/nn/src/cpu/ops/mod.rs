//! Each kind of node, forwards and backwards.
//!
//! Flat values lie on the *tape*: one matrix with a row for each row of the batch, whose columns
//! hold every such value and its gradient. Threads divide it by rows. Convolutions keep their
//! values apart from it, with a row for each distinct patch.

pub mod cell;
pub mod conv;
pub mod copy;
pub mod dense;
pub mod embed;
pub mod items;
pub mod max_pool;
pub mod noisy;
pub mod patches;

use std::ops::Range;

use super::kernels::matrix::{Line, Pairs, Span};

/// What an op needs only while it runs.
#[derive(Default)]
pub struct Room {
    /// For patches, their gradients, and transposed weights.
    pub buffers: [Vec<Line>; 3],
    pub pairs: Pairs,
    /// The rows of each sequence.
    pub sequences: Vec<Range<usize>>,
}

/// A flat value's columns on the tape.
#[derive(Clone, Copy, Debug, Default)]
pub struct Columns {
    pub value: Span,
    /// As wide as the leading part of the value that needs a gradient.
    pub gradient: Span,
}
