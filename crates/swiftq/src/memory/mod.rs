//! A time-ordered ring of observations for each lane.
//!
//! Each observation is stored once, with the transition that leaves it. Frame stacks and n-step
//! returns are put together on reading, and samplers only choose positions.

mod bookmarks;
mod frames;
mod guard;
mod priorities;
mod ring;
mod stored;
mod tree;

use rand::RngExt;

use self::bookmarks::SequenceRows;
pub(crate) use self::bookmarks::{Bookmarks, SPACING, Sequence};
pub(crate) use self::guard::Guard;
pub(crate) use self::priorities::Priorities;
use self::ring::Ring;
pub(crate) use self::stored::{StoredMemory, StoredPosition, StoredPriorities};
use crate::Rng;
use crate::env::{Obs, Observation};
use crate::target::DeadMove;

/// The size of a memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MemoryShape {
    pub(crate) lanes: usize,
    /// The latest slots of each lane that can be sampled. The last observation of a truncated
    /// episode takes one too.
    pub(crate) window: usize,
    pub(crate) stack: usize,
    /// The values and bytes in one frame.
    pub(crate) values: usize,
    pub(crate) bytes: usize,
}

/// Where a transition is: its lane, and its count among that lane's slots since the run began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) lane: usize,
    pub(crate) index: u64,
}

/// One step, to be stored.
pub(crate) struct NewStep<'a> {
    /// The observation acted on, if it began an episode. Any other is stored already.
    pub(crate) first_obs: Option<Obs<'a>>,
    pub(crate) action: usize,
    pub(crate) reward: f32,
    /// Whether the discount is zero.
    pub(crate) stops: bool,
    /// Whether the n-step returns of earlier steps end before this one.
    pub(crate) cuts: bool,
    /// Whether the move changed nothing, and seems never to.
    pub(crate) dead: bool,
    /// After a termination, it can be `None`.
    pub(crate) next_obs: Option<Obs<'a>>,
}

/// One row of a minibatch, but for its observations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SampledTransition {
    pub(crate) action: usize,
    /// The discounted sum of up to n rewards.
    pub(crate) reward: f32,
    /// The factor on the value of the next observation.
    pub(crate) discount: f32,
    /// Its share of the loss.
    pub(crate) weight: f32,
    pub(crate) aim: Aim,
}

/// What a transition says of its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aim {
    /// It is the reward plus the discounted next value.
    Equal,
    /// It is no less than that.
    AtLeast,
    Dead(DeadMove),
}

/// How stored rewards are changed on reading.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shaping {
    /// Taken off each reward, which is then held between the `least` and the `most`.
    pub(crate) constant: f32,
    pub(crate) least: f32,
    pub(crate) most: f32,
    /// The value of the state after a termination.
    pub(crate) ending: f32,
    /// If dead moves are to be marked, their margin, and the reward at or below which they never pay.
    pub(crate) dead_moves: Option<[f32; 2]>,
}

impl Shaping {
    #[inline]
    pub(crate) fn apply(&self, reward: f32) -> f32 {
        (reward - self.constant).max(self.least).min(self.most)
    }
}

/// Transitions read from memory, with their stacked observations end to end.
#[derive(Default)]
pub(crate) struct Minibatch {
    pub(crate) transitions: Vec<SampledTransition>,
    /// Both include each transition's legal actions, if there are masks.
    pub(crate) obs: Observation,
    pub(crate) next_obs: Observation,
    /// For sequences, whose `obs` has all their rows, and whose `next_obs` has only the masks.
    pub(crate) sequences: SequenceRows,
}

pub(crate) struct Memory {
    shape: MemoryShape,
    rings: Vec<Ring>,
}

impl Minibatch {
    /// The rows that hold a transition's observation and its next one.
    #[inline]
    pub(crate) fn rows_of(&self, transition: usize) -> [usize; 2] {
        self.sequences.rows.get(transition).copied().unwrap_or([transition; 2])
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.transitions.clear();
        self.obs.clear();
        self.next_obs.clear();
        self.sequences.clear();
    }
}

impl MemoryShape {
    /// The slots in a ring: the window, the frames before it and the observation after it.
    fn slots(&self) -> usize {
        self.window + self.stack
    }

    fn compresses(&self) -> bool {
        frames::worth_compressing(self.bytes)
    }

    /// The bytes in a slot, if frames compress to this share of their size.
    fn slot_bytes(&self, share: f64) -> f64 {
        let frame = self.bytes as f64 * if self.compresses() { share } else { 1.0 };
        (ring::SLOT_BYTES + 4 * self.values) as f64 + frame
    }

    fn slots_after(&self, steps: u64) -> u64 {
        steps.min((self.lanes * self.window) as u64)
    }

    /// The bytes in use after this many steps, if frames compress to this share of their size.
    #[cfg(feature = "cli")]
    pub(crate) fn bytes_after(&self, steps: u64, share: f64) -> f64 {
        self.slots_after(steps) as f64 * self.slot_bytes(share)
    }
}

impl Memory {
    pub(crate) fn new(shape: MemoryShape) -> Self {
        Self { shape, rings: (0..shape.lanes).map(|_| Ring::default()).collect() }
    }

    #[inline]
    pub(crate) fn push(&mut self, lane: usize, new: NewStep<'_>) -> Position {
        Position { lane, index: self.rings[lane].push(&self.shape, new) }
    }

    /// The bytes in use.
    pub(crate) fn bytes(&self) -> usize {
        self.rings.iter().map(Ring::bytes).sum()
    }

    /// Whether a transition can be read there.
    #[inline]
    pub(crate) fn holds(&self, position: Position) -> bool {
        self.rings.get(position.lane).is_some_and(|ring| ring.holds(&self.shape, position.index))
    }

    /// Whether a transition that it holds is among the newest thirty-second, and so has seldom been drawn.
    pub(crate) fn is_new(&self, position: Position) -> bool {
        let end = self.rings[position.lane].end();
        32 * (end - position.index) < end.min(self.shape.window as u64)
    }

    /// The transitions among each lane's newest `count` slots, lane by lane and oldest first.
    pub(crate) fn newest(&self, count: usize) -> Vec<Position> {
        let slots = self.rings.iter().enumerate().flat_map(|(lane, ring)| {
            (ring.end().saturating_sub(count as u64)..ring.end())
                .map(move |index| Position { lane, index })
        });
        slots.filter(|&position| self.holds(position)).collect()
    }

    /// Whether a transition that it holds is the first of its episode.
    pub(crate) fn begins_episode(&self, position: Position) -> bool {
        self.rings[position.lane].slot(position.index).age == 0
    }

    /// The action and the stored reward of a transition that it holds.
    pub(crate) fn step(&self, position: Position) -> (usize, f32) {
        let slot = self.rings[position.lane].slot(position.index);
        (slot.action.into(), slot.reward)
    }

    /// Whether there is nothing to sample.
    pub(crate) fn is_empty(&self) -> bool {
        self.rings.iter().all(|ring| ring.end() == 0)
    }

    /// Adds `count` positions, each transition being equally likely.
    pub(crate) fn sample(&self, count: usize, rng: &mut Rng, positions: &mut Vec<Position>) {
        let span = self.rings.iter().map(Ring::end).max().unwrap_or(0).min(self.shape.window as u64)
            as u32;
        let (lanes, goal) = (self.shape.lanes as u32, positions.len() + count);
        while positions.len() < goal {
            let lane = if lanes == 1 { 0 } else { rng.random_range(0..lanes) as usize };
            let back = u64::from(rng.random_range(0..span)) + 1;
            let position = Position { lane, index: self.rings[lane].end().wrapping_sub(back) };
            if self.holds(position) {
                positions.push(position);
            }
        }
    }

    /// Fills `batch` with the transitions at `positions`, each summing up to `n_steps` rewards.
    pub(crate) fn read(
        &self,
        positions: &[Position],
        n_steps: usize,
        gamma: f32,
        shaping: Shaping,
        batch: &mut Minibatch,
    ) {
        batch.clear();
        for position in positions {
            self.rings[position.lane].read(
                &self.shape,
                position.index,
                Some(n_steps),
                gamma,
                shaping,
                batch,
            );
        }
    }

    /// Adds to `batch` a transition whose whole return is `known`, and so needs no next observation.
    pub(crate) fn read_with_return(&self, position: Position, known: f32, batch: &mut Minibatch) {
        self.rings[position.lane].read_start(&self.shape, position.index, known, 0.0, batch);
    }

    /// Adds to `batch` one step as it was stored, with a discount of 1 or 0, and with the observation
    /// that followed even a termination. Puts a later frame of its episode, drawn evenly, in `later`.
    pub(crate) fn read_with_future(
        &self,
        position: Position,
        rng: &mut Rng,
        batch: &mut Minibatch,
        later: &mut Observation,
    ) {
        self.rings[position.lane].read_with_future(&self.shape, position.index, rng, batch, later);
    }

    /// Adds to `batch` a transition with all the rest of its episode, as a lower bound on its value.
    pub(crate) fn read_as_bound(
        &self,
        position: Position,
        gamma: f32,
        shaping: Shaping,
        batch: &mut Minibatch,
    ) {
        self.rings[position.lane].read(&self.shape, position.index, None, gamma, shaping, batch);
        batch.transitions.last_mut().into_iter().for_each(|last| last.aim = Aim::AtLeast);
    }

    /// Whether an observation follows every step, as [`Self::read_with_future`] needs.
    pub(crate) fn keeps_endings(&self) -> bool {
        self.rings.iter().all(|ring| ring.end() == 0 || ring.awaits_step())
    }

    /// Whether the lane's last slot is an observation that the next step can start from.
    pub(crate) fn awaits_step(&self, lane: usize) -> bool {
        self.rings[lane].awaits_step()
    }

    /// Every stored float and uncompressed byte observation, for checking.
    pub(crate) fn frames(&self) -> impl Iterator<Item = Observation> {
        self.rings.iter().flat_map(|ring| ring.frames(&self.shape))
    }
}

#[cfg(test)]
mod tests;
