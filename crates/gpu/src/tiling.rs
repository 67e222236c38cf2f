//! How a matrix product is shared among threads; see `shaders/matrix.wgsl`.

use crate::kernel::{Job, Rows, Shader, shader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    Forward,
    InputGradient,
    WeightGradient,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub blocks: [usize; 2],
    pub lanes: [usize; 2],
    pub slices: usize,
    pub slice_gap: usize,
    pub splits: usize,
}

impl Tiling {
    pub fn choose(product: Product, [height, width, depth]: [usize; 3]) -> Self {
        let blocks = [if height * width * depth > 200_000 && height > 1 { 2 } else { 1 }, 1];
        let tiles = height.div_ceil(blocks[0]) * width;
        let ways = (65536 / tiles).min(depth / 2).max(1).next_power_of_two();
        let slices = ways.min(if product == Product::WeightGradient { 16 } else { 64 });
        let splits = if product == Product::WeightGradient { (ways / slices).min(32) } else { 1 };
        let across = width.next_power_of_two().min(8).min(256 / slices);
        let lanes = [(256 / slices / across).min(height.next_power_of_two()), across];
        let slice_gap = match product {
            Product::Forward => across,
            Product::InputGradient => 1,
            _ => lanes[0] * across,
        };
        Self { blocks, lanes, slices, slice_gap, splits }
    }

    /// Completes `shader` with the product. For given rows, `extent` is the height of the result
    /// in blocks, and the count of parts.
    pub fn job(
        self,
        shader: Shader,
        width: usize,
        extent: impl Fn(Rows) -> [usize; 2] + Send + Sync + 'static,
    ) -> Job {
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
