//! How a matrix product is shared among threads; see `shaders/matrix.wgsl`.
//!
//! The choice depends on the shape alone. Timing candidates at run time would change the order of
//! the sums, and so the results, from one run to the next.

use crate::kernel::{Dispatch, RowEnds, Shader, THREADS, shader};

/// Enough threads to fill a large card.
const WANTED_THREADS: usize = 1 << 16;

/// The products of a layer, which differ in the axis along which their operands are contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProductKind {
    Forward,
    InputGradient,
    WeightGradient,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    /// A thread's 4x4 blocks, down and across: one or two each way.
    pub blocks: [usize; 2],
    /// A workgroup's threads, down and across.
    pub lanes: [usize; 2],
    /// The threads of a workgroup that share each sum.
    pub slices: usize,
    /// The distance between those threads, which decides what neighbours load together.
    pub slice_gap: usize,
    /// The workgroups that share each sum.
    pub splits: usize,
}

impl Tiling {
    /// The tiling of a product whose sizes are given in blocks.
    pub fn choose(product: ProductKind, [height, width, depth]: [usize; 3]) -> Self {
        let blocks = [if height * width * depth > 200_000 && height > 1 { 2 } else { 1 }, 1];
        let tiles = height.div_ceil(blocks[0]) * width;
        // The batches of Q-learning are small, so most of the parallel work is within the sums.
        let ways = (WANTED_THREADS / tiles).min(depth / 2).max(1).next_power_of_two();
        let (slices, splits) = match product {
            ProductKind::WeightGradient => (ways.min(16), ways.div_ceil(16).min(32)),
            _ => (ways.min(64), 1),
        };
        let across = width.next_power_of_two().min(8).min(THREADS / slices);
        let down = (THREADS / slices / across).min(height.next_power_of_two());
        let slice_gap = match product {
            ProductKind::Forward => across,
            ProductKind::InputGradient => 1,
            ProductKind::WeightGradient => down * across,
        };
        Self { blocks, lanes: [down, across], slices, slice_gap, splits }
    }

    /// Completes `shader` with the product. For given rows, `extent` is the height of the result
    /// in blocks, and the count of parts.
    pub fn dispatch(
        self,
        shader: Shader,
        width: usize,
        extent: impl Fn(RowEnds) -> [usize; 2] + Send + Sync + 'static,
    ) -> Dispatch {
        let tile = [0, 1].map(|axis| self.lanes[axis] * self.blocks[axis]);
        shader
            .constant("BLOCKS", self.blocks)
            .constant("LANES", self.lanes)
            .constant("SLICES", self.slices)
            .constant("SLICE_GAP", self.slice_gap)
            .constant("SPLITS", self.splits)
            .code(shader!("matrix"))
            .over(move |rows| {
                let [height, parts] = extent(rows);
                [height.div_ceil(tile[0]) * width.div_ceil(tile[1]), parts]
            })
    }
}
