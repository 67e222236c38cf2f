//! How a recurrent agent draws a minibatch from replay.
//!
//! Whole sequences teach what to keep, but few fit in a batch. So most are replayed a *piece* at a
//! time, from bookmark to bookmark, among many others. Each piece renews the state that the next one
//! starts from. With pieces drawn at random, those states would be stale, no update would correct the
//! value at the end of a piece, and values could run away.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::Trainer;
use crate::memory::{Position, SPACING, Sequence};

/// One draw in this many is a whole sequence, and the others are pieces.
const WHOLE_ONE_IN: u32 = 8;
/// The sequences that are being replayed in pieces at one time.
const UNDER_WAY: usize = 128;

/// What is left of a sequence that is being replayed in pieces.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Remainder {
    lane: usize,
    next: u64,
    end: u64,
    /// In proportion to the chance with which priorities drew it.
    chance: f32,
}

impl Remainder {
    pub(super) fn is_sound(&self) -> bool {
        self.chance.is_normal() && self.chance > 0.0
    }

    /// Follows the priorities, which have all been multiplied by this `factor`.
    pub(super) fn multiply(&mut self, factor: f32) {
        self.chance = (self.chance * factor).max(f32::MIN_POSITIVE);
    }
}

impl Trainer {
    /// Fills the batch with sequences from replay, until it has at least `count` transitions.
    pub(super) fn sample_sequences(&mut self, count: usize, n_steps: usize) {
        self.batch.clear();
        self.chances.clear();
        let shaping = self.shaping();
        while self.positions.len() < count && !self.state.memory.is_empty() {
            let (sequence, chance) = match self.state.sampler.random_ratio(1, WHOLE_ONE_IN) {
                true => self.draw_sequence(),
                false => self.draw_piece(),
            };
            let Self { plan, state, positions, batch, chances, .. } = self;
            state.bookmarks.read(&state.memory, &sequence, (n_steps, plan.gamma, shaping), batch);
            positions.extend(sequence.positions());
            chances.resize(positions.len(), chance);
        }
        self.excuse_live_moves();
        if let Some(priorities) = &mut self.state.priorities {
            priorities.replace_sample(&self.state.memory, &self.positions, &self.chances);
        }
    }

    /// The next piece of one of the sequences that are under way, with that sequence's chance.
    fn draw_piece(&mut self) -> (Sequence, f32) {
        self.state.under_way.resize(UNDER_WAY, None);
        let place = self.state.sampler.random_range(0..UNDER_WAY as u32) as usize;
        let is_left = |&Remainder { lane, next, end, .. }: &Remainder| {
            next < end && self.state.bookmarks.covers(Position { lane, index: next })
        };
        let rest = self.state.under_way[place].filter(is_left).unwrap_or_else(|| {
            let (Sequence { lane, steps, .. }, chance) = self.draw_sequence();
            Remainder { lane, next: steps.start, end: steps.end, chance }
        });
        let piece =
            self.state.bookmarks.around(Position { lane: rest.lane, index: rest.next }, SPACING);
        self.state.under_way[place] = Some(Remainder { next: piece.steps.end, ..rest });
        (piece, rest.chance)
    }

    /// Draws a sequence, with a number in proportion to its chance: the mean of any priorities, or 1.
    fn draw_sequence(&mut self) -> (Sequence, f32) {
        let length = self.plan.sequence_length;
        let Self { state, positions, .. } = self;
        let (memory, rng) = (&state.memory, &mut state.sampler);
        let Some(priorities) = &mut state.priorities else {
            return (state.bookmarks.draw(length, rng), 1.0);
        };
        loop {
            priorities.sample(memory, 1, rng, positions);
            let drawn = positions.pop().expect("a position was just drawn");
            let sequence = state.bookmarks.around(drawn, length);
            let steps = sequence.steps.end - sequence.steps.start;
            if rng.random_range(0..steps) == 0 {
                let sum: f32 = sequence.positions().map(|at| priorities.of(memory, at)).sum();
                return (sequence, sum / steps as f32);
            }
        }
    }
}
