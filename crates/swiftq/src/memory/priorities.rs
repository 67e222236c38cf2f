//! Prioritized replay (Schaul et al. 2016): `P(i) ∝ |δ_i|^α`, corrected by `w_i ∝ P(i)^-β`.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Memory, Position};
use crate::Rng;
use crate::storage::raw;

/// The most that the tree takes for each slot.
pub(super) const BYTES_PER_SLOT: f64 = 10.0;
/// Keeps a perfectly predicted transition from never being drawn again.
const SMALLEST_ERROR: f32 = 1e-8;
const FAN: usize = 16;

/// A tree of partial sums. A sum is always recomputed from its children, so errors cannot build up.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SumTree {
    /// The leaves come first, and the last level has one node.
    levels: Vec<Level>,
}

#[derive(Default, Serialize, Deserialize)]
struct Level(#[serde(with = "raw")] Vec<[f32; FAN]>);

/// The running totals of a node's children. The last is the node's own total.
#[inline]
fn running_totals(node: &[f32; FAN]) -> [f32; FAN] {
    // Four short chains, not one long one.
    let mut totals = *node;
    for quarter in totals.as_chunks_mut::<4>().0 {
        (1..4).for_each(|i| quarter[i] += quarter[i - 1]);
    }
    for start in [4, 8, 12] {
        let before = totals[start - 1];
        totals[start..start + 4].iter_mut().for_each(|total| *total += before);
    }
    totals
}

impl SumTree {
    pub(super) fn get(&self, leaf: usize) -> f32 {
        self.levels[0].0[leaf / FAN][leaf % FAN]
    }

    fn total(&self) -> f32 {
        self.levels.last().map_or(0.0, |top| running_totals(&top.0[0])[FAN - 1])
    }

    #[inline]
    pub(super) fn set(&mut self, leaf: usize, mut value: f32) {
        while self.levels.is_empty() || leaf >= FAN.pow(self.levels.len() as u32) {
            let mut top = [0.0; FAN];
            top[0] = self.total();
            self.levels.push(Level(vec![top]));
        }
        let mut child = leaf;
        for Level(nodes) in &mut self.levels {
            if child / FAN >= nodes.len() {
                nodes.resize(child / FAN + 1, [0.0; FAN]);
            }
            let node = &mut nodes[child / FAN];
            node[child % FAN] = value;
            (value, child) = (running_totals(node)[FAN - 1], child / FAN);
        }
    }

    /// Adds to `leaves` the one at each share, from 0 to 1, of the total. None has priority zero.
    pub(super) fn find(&self, shares: &mut [f32], leaves: &mut Vec<usize>) {
        let total = self.total();
        shares.iter_mut().for_each(|share| *share *= total);
        leaves.clear();
        leaves.resize(shares.len(), 0);
        // Level by level, so that the searches overlap their waits for memory.
        for Level(nodes) in self.levels.iter().rev() {
            for (mass, index) in shares.iter_mut().zip(leaves.iter_mut()) {
                let node = &nodes[*index];
                let totals = running_totals(node);
                let mut child = totals.iter().filter(|&&total| total <= *mass).count();
                if child == FAN {
                    // Rounding carried the search past the end.
                    child = node.iter().rposition(|&priority| priority > 0.0).unwrap_or(0);
                }
                *mass -= if child > 0 { totals[child - 1] } else { 0.0 };
                *index = *index * FAN + child;
            }
        }
    }
}

/// A priority for each slot of a [`Memory`], zero where no transition can be read.
#[derive(Serialize, Deserialize)]
pub(crate) struct Priorities {
    tree: SumTree,
    /// The greatest so far, which new transitions get so that each is soon seen.
    greatest: f32,
    #[serde(skip)]
    shares: Vec<f32>,
    #[serde(skip)]
    leaves: Vec<usize>,
}

impl Default for Priorities {
    fn default() -> Self {
        Self { tree: SumTree::default(), greatest: 1.0, shares: Vec::new(), leaves: Vec::new() }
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
        let back = (newest + window - (leaf / self.shape.lanes) as u64 % window) % window;
        Position { lane, index: newest.wrapping_sub(back) }
    }
}

impl Priorities {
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
    }

    /// The weight of each position last sampled, the greatest being 1.
    pub(crate) fn weights(&self, beta: f32) -> impl Iterator<Item = f32> {
        let priorities = || self.leaves.iter().map(|&leaf| self.tree.get(leaf));
        let least = priorities().fold(f32::INFINITY, f32::min);
        priorities().map(move |priority| (least / priority).powf(beta))
    }

    /// Sets the priorities of the positions last sampled from their errors.
    pub(crate) fn update(&mut self, errors: &[f32], alpha: f32) {
        for (&leaf, error) in self.leaves.iter().zip(errors) {
            let priority = error.max(SMALLEST_ERROR).powf(alpha);
            self.greatest = self.greatest.max(priority);
            self.tree.set(leaf, priority);
        }
    }

    /// Rebuilds the sums from the leaves read from a file, and says whether those fit `memory`.
    pub(crate) fn rebuild(&mut self, memory: &Memory) -> bool {
        let stored = std::mem::take(&mut self.tree).levels.into_iter().next().unwrap_or_default();
        let slots = memory.shape.lanes * memory.shape.window;
        let valid = |priority: f32| (f32::MIN_POSITIVE..1e25).contains(&priority);
        for (leaf, &priority) in
            stored.0.as_flattened().iter().enumerate().filter(|&(_, &priority)| priority != 0.0)
        {
            if leaf >= slots || !valid(priority) || !memory.holds(memory.position(leaf)) {
                return false;
            }
            self.tree.set(leaf, priority);
        }
        valid(self.greatest) && (self.tree.total() > 0.0) != memory.is_empty()
    }
}
