//! Prioritized replay (Schaul et al. 2016): `P(i) ∝ |δ_i|^α`, corrected by `w_i ∝ P(i)^-β`.

use rand::RngExt;

use super::tree::SumTree;
use super::{Memory, Position};
use crate::Rng;

/// The most that the tree takes for each slot.
pub(super) const BYTES_PER_SLOT: f64 = 18.0;
/// Keeps a perfectly predicted transition from never being drawn again.
const SMALLEST_ERROR: f32 = 1e-8;

/// A priority for each slot of a [`Memory`], zero where no transition can be read.
pub(crate) struct Priorities {
    pub(super) tree: SumTree,
    /// The greatest so far, which new transitions get so that each is soon seen.
    pub(super) greatest: f32,
    shares: Vec<f32>,
    /// The leaves last sampled, and numbers in proportion to their chances.
    leaves: Vec<usize>,
    chances: Vec<f32>,
}

impl Default for Priorities {
    fn default() -> Self {
        let (tree, shares, leaves, chances) = Default::default();
        Self { tree, greatest: 1.0, shares, leaves, chances }
    }
}

impl Memory {
    fn leaf(&self, position: Position) -> usize {
        (position.index % self.shape.window as u64) as usize * self.shape.lanes + position.lane
    }

    /// The newest position that has this leaf.
    fn position(&self, leaf: usize) -> Position {
        let (lane, window) = (leaf % self.shape.lanes, self.shape.window as u64);
        let newest = self.rings[lane].end().saturating_sub(1);
        let back = (newest + window - (leaf / self.shape.lanes) as u64) % window;
        Position { lane, index: newest.wrapping_sub(back) }
    }
}

impl Priorities {
    /// The same priority for every transition that `memory` holds.
    pub(crate) fn even(memory: &Memory) -> Self {
        let mut priorities = Self::default();
        let longest = memory.rings.iter().map(|ring| ring.end()).max().unwrap_or(0);
        let leaves = memory.shape.lanes * memory.shape.window.min(longest as usize);
        for leaf in (0..leaves).filter(|&leaf| memory.holds(memory.position(leaf))) {
            priorities.tree.set(leaf, priorities.greatest);
        }
        priorities
    }

    /// Multiplies every priority, for errors that are now measured in another unit.
    pub(crate) fn multiply(&mut self, factor: f32) {
        let scaled = |priority: f32| (priority * factor).max(SMALLEST_ERROR);
        self.greatest = scaled(self.greatest);
        for leaf in 0..self.tree.leaves().len() {
            let priority = self.tree.leaves()[leaf];
            if priority > 0.0 {
                self.tree.set(leaf, scaled(priority));
            }
        }
    }

    /// Takes in the transition just pushed, in place of whatever left the window.
    pub(crate) fn admit(&mut self, memory: &Memory, position: Position) {
        let previous = Position { index: position.index.saturating_sub(1), ..position };
        if !memory.holds(previous) {
            self.tree.set(memory.leaf(previous), 0.0);
        }
        self.tree.set(memory.leaf(position), self.greatest);
    }

    /// Adds `count` positions, drawn independently.
    pub(crate) fn sample(
        &mut self,
        memory: &Memory,
        count: usize,
        rng: &mut Rng,
        positions: &mut Vec<Position>,
    ) {
        self.shares.clear();
        self.shares.extend((0..count).map(|_| rng.random::<f32>()));
        self.tree.find(&mut self.shares, &mut self.leaves);
        positions.extend(self.leaves.iter().map(|&leaf| memory.position(leaf)));
        self.chances.clear();
        self.chances.extend(self.leaves.iter().map(|&leaf| self.tree.leaves()[leaf]));
    }

    /// The priority of a transition.
    pub(crate) fn of(&self, memory: &Memory, position: Position) -> f32 {
        self.tree.leaves()[memory.leaf(position)]
    }

    /// Takes these as the positions last sampled, which were drawn in proportion to these `chances`.
    pub(crate) fn replace_sample(
        &mut self,
        memory: &Memory,
        positions: &[Position],
        chances: &[f32],
    ) {
        self.leaves.clear();
        self.leaves.extend(positions.iter().map(|&position| memory.leaf(position)));
        chances.clone_into(&mut self.chances);
    }

    /// The weight of each position last sampled, the greatest being 1.
    pub(crate) fn weights(&self, beta: f32) -> impl Iterator<Item = f32> {
        let least = self.chances.iter().copied().fold(f32::INFINITY, f32::min);
        self.chances.iter().map(move |chance| (least / chance).powf(beta))
    }

    /// Sets the priorities of the positions last sampled from their errors.
    pub(crate) fn update(&mut self, errors: &[f32], alpha: f32) {
        for (&leaf, error) in self.leaves.iter().zip(errors) {
            let error = error.max(SMALLEST_ERROR);
            let priority = if alpha == 0.5 { error.sqrt() } else { error.powf(alpha) };
            self.greatest = self.greatest.max(priority);
            self.tree.set(leaf, priority);
        }
    }

    /// The priorities with these values from a file, if they fit `memory`.
    pub(super) fn from_leaves(leaves: &[f32], greatest: f32, memory: &Memory) -> Option<Self> {
        let mut loaded = Self { greatest, ..Self::default() };
        let slots = memory.shape.lanes * memory.shape.window;
        let valid = |priority: f32| (f32::MIN_POSITIVE..1e25).contains(&priority);
        for (leaf, &priority) in leaves.iter().enumerate().filter(|&(_, &priority)| priority != 0.0)
        {
            if leaf >= slots || !valid(priority) || !memory.holds(memory.position(leaf)) {
                return None;
            }
            loaded.tree.set(leaf, priority);
        }
        (valid(greatest) && (loaded.tree.total() > 0.0) != memory.is_empty()).then_some(loaded)
    }
}
