//! The dispatches of a backward pass, and the optimizer's step after it.

use wgpu::{Buffer, BufferUsages};

use crate::GpuError;
use crate::kernel::{Dispatch, Shader, THREADS, shader};
use crate::layout::DeviceLayer;
use crate::passes::{Contents, PassBuilder};
use crate::state::MOST_GROUPS;
use crate::tiling::{ProductKind, Tiling};

/// How the sum over a batch is divided for one layer's weight gradient. The first split goes to
/// the layer's own place in the gradient, and the others to spare room after the parameters.
#[derive(Clone, Copy)]
struct Splits {
    tiling: Tiling,
    spare: usize,
}

impl PassBuilder<'_> {
    pub fn backward(&mut self) -> Result<Vec<Dispatch>, GpuError> {
        let layers = &self.layout.layers;
        let (mut splits, mut end) = (Vec::new(), self.layout.parameters());
        for layer in layers {
            let shape = [layer.taps() + 1, layer.output.quads, self.positions(layer).div_ceil(4)];
            let tiling = Tiling::choose(ProductKind::WeightGradient, shape);
            splits.push(Splits { tiling, spare: end });
            end += (tiling.splits - 1) * layer.quads();
        }
        let gradient = self.gpu.buffer("gradients", end, BufferUsages::empty())?;

        let mut dispatches = Vec::new();
        for (i, (layer, &splits)) in layers.iter().zip(&splits).enumerate().rev() {
            dispatches.extend(self.item_ops(i + 1, true)?);
            if let Some(cell) = self.layout.cell_at(i) {
                dispatches.push(self.cell(cell, true)?);
            }
            let mut deltas = self.array(Contents::Deltas, layer.output)?;
            if layer.tensors.norm.is_some() {
                dispatches.push(self.norm(layer, true)?);
                dispatches.push(self.norm_gradient(layer, splits, &gradient)?);
                deltas = self.array(Contents::SumDeltas, layer.output)?;
            }
            // In this order the second dispatch needs no barrier, and the two run side by side.
            dispatches.push(self.weight_gradient(layer, splits, &deltas, &gradient)?);
            if layer.input_learns {
                let item_op = self.layout.item_ops.partition_point(|op| op.after <= i);
                let accumulate = self.layout.is_read(layer.input, i + 1, item_op);
                dispatches.push(self.input_gradient(layer, &deltas, accumulate)?);
            }
        }
        if let Some((view, _)) = self.layout.table {
            dispatches.push(self.embed_gradient(view, &gradient)?);
        }
        dispatches.push(self.gather(&splits, &gradient)?);
        dispatches.push(self.state.step(self.layout, &gradient));
        Ok(dispatches)
    }

    fn positions(&self, layer: &DeviceLayer) -> usize {
        self.capacity.learned * layer.output.area()
    }

    fn weight_gradient(
        &mut self,
        layer: &DeviceLayer,
        Splits { tiling, spare }: Splits,
        deltas: &Buffer,
        gradient: &Buffer,
    ) -> Result<Dispatch, GpuError> {
        let shader = (self.layout.shader(layer))
            .constant("SPARE", spare)
            .reads("inputs", &self.array(Contents::Values, layer.input)?)
            .reads("deltas", deltas)
            .writes("gradient", gradient)
            .code(shader!("weight_gradient"));
        let extent = [layer.taps() + 1, tiling.splits];
        Ok(tiling.dispatch(shader, layer.output.quads, move |_| extent))
    }

    fn norm_gradient(
        &mut self,
        layer: &DeviceLayer,
        Splits { tiling: Tiling { splits, .. }, spare }: Splits,
        gradient: &Buffer,
    ) -> Result<Dispatch, GpuError> {
        let shader = (self.layout.shader(layer))
            .constant("SPARE", spare)
            .reads("normalised", &self.array(Contents::Sums, layer.output)?)
            .reads("deltas", &self.array(Contents::Deltas, layer.output)?)
            .writes("gradient", gradient)
            .code(shader!("norm_gradient"));
        let shape = [1, layer.output.quads, self.positions(layer).div_ceil(2 * splits)];
        let tiling = Tiling { splits, ..Tiling::choose(ProductKind::Forward, shape) };
        Ok(tiling.dispatch(shader, layer.output.quads, move |_| [1, splits]))
    }

    fn input_gradient(
        &mut self,
        layer: &DeviceLayer,
        deltas: &Buffer,
        accumulate: bool,
    ) -> Result<Dispatch, GpuError> {
        let DeviceLayer { input, output, kernel, stride, padding, .. } = *layer;
        let cells = [0, 1].map(|axis| (input.size[axis] + padding[axis]).div_ceil(stride[axis]));
        let reach = [0, 1].map(|axis| kernel[axis].div_ceil(stride[axis]));
        let shader = (self.with_weights(layer))
            .constant("CELLS", cells)
            .constant("REACH", reach)
            .constant("GATED", layer.gated)
            .constant("ACCUMULATE", accumulate)
            .reads("inputs", &self.array(Contents::Values, input)?)
            .reads("deltas", deltas)
            .writes("input_deltas", &self.array(Contents::Deltas, input)?)
            .code(shader!("input_gradient"));
        let height = move |rows: usize| (rows * cells[0] * cells[1]).div_ceil(4);
        let width = stride[0] * stride[1] * input.quads;
        let shape = [height(self.capacity.learned), width, reach[0] * reach[1] * output.quads];
        let tiling = Tiling::choose(ProductKind::InputGradient, shape);
        Ok(tiling.dispatch(shader, width, move |rows| [height(rows.learned), 1]))
    }

    fn gather(&self, splits: &[Splits], gradient: &Buffer) -> Result<Dispatch, GpuError> {
        // `DeviceLayer` in `shaders/gather.wgsl`.
        let describe = |(layer, splits): (&DeviceLayer, &Splits)| {
            let (noisy, shared_bias) = (layer.tensors.sigma.is_some(), layer.tensors.shares_bias());
            [
                [
                    layer.start,
                    layer.start + layer.quads(),
                    layer.output.quads,
                    splits.tiling.splits,
                ],
                [splits.spare, noisy.into(), layer.noise_start, shared_bias.into()],
            ]
            .map(|quad| quad.map(|field| field as u32))
        };
        // An embedding's table comes first, and its gradient is complete already.
        let embedding = [[0, self.layout.table_quads() as u32, 1, 1], [0; 4]];
        let layers = self.layout.layers.iter().zip(splits).map(describe);
        let table: Vec<_> = [embedding].into_iter().chain(layers).collect();
        let layers = self.gpu.buffer("layers", 2 * table.len(), BufferUsages::COPY_DST)?;
        self.gpu.queue.write_buffer(&layers, 0, bytemuck::cast_slice(&table));

        let groups = self.layout.means.div_ceil(THREADS).min(MOST_GROUPS);
        let shader = Shader::new()
            .constant("THREADS", THREADS)
            .constant("TEAM", THREADS)
            .constant("GROUPS", groups)
            .constant("MEANS", self.layout.means)
            .constant("SIGMA_SHIFT", self.layout.sigma_shift)
            .binds("layers", "Layer", &layers, true)
            .reads("noise", &self.state.noise)
            .writes("gradient", gradient)
            .binds("squares", "f32", &self.state.squares, false)
            .code(shader!("team"))
            .code(shader!("gather"));
        Ok(shader.over(move |_| [groups, 1]))
    }
}
