//! A tree of partial sums, for drawing leaves in proportion to their values.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

/// The children of a node, which make one vector.
const FAN: usize = 16;
/// The most changes that wait for their sums.
const MOST_STALE: usize = 1024;

/// A sum is always recomputed from its children, so errors cannot build up.
#[derive(Default)]
pub(super) struct SumTree {
    /// The leaves come first, and the last level has one node.
    levels: Vec<Nodes>,
    /// The nodes of leaves that have changed since the sums were made.
    stale: Vec<usize>,
}

#[derive(Default)]
struct Nodes {
    children: Vec<[f32; FAN]>,
    /// For each child, the sum of those before it, or infinity if it is empty.
    starts: Vec<[f32; FAN]>,
}

impl Nodes {
    #[inline(always)]
    fn set(&mut self, child: usize, value: f32) {
        if child / FAN >= self.children.len() {
            self.children.resize(child / FAN + 1, [0.0; FAN]);
            self.starts.resize(child / FAN + 1, [f32::INFINITY; FAN]);
        }
        self.children[child / FAN][child % FAN] = value;
    }

    /// Makes a node's `starts`, and gives its total.
    #[inline(always)]
    fn add_up<S: Simd>(&mut self, simd: S, node: usize) -> f32 {
        let children = f32x16::from_slice(simd, &self.children[node]);
        let ends = children + children.shift_elements_right::<1>(0.0);
        let ends = ends + ends.shift_elements_right::<2>(0.0);
        let ends = ends + ends.shift_elements_right::<4>(0.0);
        let ends = ends + ends.shift_elements_right::<8>(0.0);
        let (starts, never) =
            (ends.shift_elements_right::<1>(0.0), f32x16::splat(simd, f32::INFINITY));
        children.simd_gt(0.0).select(starts, never).store_slice(&mut self.starts[node]);
        ends.to_array()[FAN - 1]
    }
}

impl SumTree {
    #[inline]
    pub(super) fn leaves(&self) -> &[f32] {
        self.levels.first().map_or(&[], |leaves| leaves.children.as_flattened())
    }

    #[inline]
    pub(super) fn set(&mut self, leaf: usize, value: f32) {
        while (leaf.max(1).ilog2() / FAN.ilog2()) as usize >= self.levels.len() {
            let mut top = Nodes::default();
            top.set(0, self.total());
            self.levels.push(top);
        }
        self.levels[0].set(leaf, value);
        self.stale.push(leaf / FAN);
        if self.stale.len() >= MOST_STALE {
            self.total();
        }
    }

    /// Brings the sums up to date, level by level so that they do not wait for each other.
    pub(super) fn total(&mut self) -> f32 {
        let Self { levels, stale } = self;
        let total = dispatch!(Level::new(), simd => {
            let mut rest = &mut levels[..];
            while let [nodes, above @ ..] = rest {
                let Some(parents) = above.first_mut() else { return nodes.add_up(simd, 0) };
                if stale.len() > nodes.children.len() {
                    stale.clear();
                    stale.extend(0..nodes.children.len());
                }
                for node in stale.iter_mut() {
                    parents.set(*node, nodes.add_up(simd, *node));
                    *node /= FAN;
                }
                rest = above;
            }
            0.0
        });
        self.stale.clear();
        total
    }

    /// Fills `leaves` with the one at each share, from 0 to 1, of the total. None has the value zero.
    pub(super) fn find(&mut self, shares: &mut [f32], leaves: &mut Vec<usize>) {
        let total = self.total();
        shares.iter_mut().for_each(|share| *share *= total);
        leaves.clear();
        leaves.resize(shares.len(), 0);
        // Level by level, so that the searches overlap their waits for memory.
        dispatch!(Level::new(), simd => for nodes in self.levels.iter().rev() {
            for (mass, index) in shares.iter_mut().zip(leaves.iter_mut()) {
                let starts = &nodes.starts[*index];
                let reached = f32x16::from_slice(simd, starts).simd_le(*mass);
                let child = (reached.to_bitmask() | 1).ilog2() as usize;
                *mass -= starts[child];
                *index = *index * FAN + child;
            }
        });
    }
}
