//! The jobs of a backward pass, and the optimizer's step after it.

use wgpu::{Buffer, BufferUsages};

use crate::Error;
use crate::kernel::{Job, Shader, THREADS, shader};
use crate::layout::Layer;
use crate::plan::{Planner, Role};
use crate::state::MOST_GROUPS;
use crate::tiling::{Product, Tiling};

/// How the sum over a batch is divided for one layer's weight gradient. The first split goes to
/// the layer's own place in the gradient, and the others to spare room after the parameters.
#[derive(Clone, Copy)]
struct Splits {
    tiling: Tiling,
    spare: usize,
}

impl Planner<'_> {
    pub fn backward(&mut self) -> Result<Vec<Job>, Error> {
        let layers = &self.layout.layers;
        let (mut splits, mut end) = (Vec::new(), self.layout.parameters());
        for layer in layers {
            let shape = [layer.taps() + 1, layer.output.quads, self.positions(layer).div_ceil(4)];
            let tiling = Tiling::choose(Product::WeightGradient, shape);
            splits.push(Splits { tiling, spare: end });
            end += (tiling.splits - 1) * layer.quads();
        }
        let gradient = self.gpu.buffer("gradients", end, BufferUsages::empty())?;

        let mut jobs = Vec::new();
        for (i, (layer, &splits)) in layers.iter().zip(&splits).enumerate().rev() {
            let mut deltas = self.array(Role::Deltas, layer.output)?;
            if layer.tensors.norm.is_some() {
                jobs.push(self.norm(layer, true)?);
                jobs.push(self.norm_gradient(layer, splits, &gradient)?);
                deltas = self.array(Role::SumDeltas, layer.output)?;
            }
            // In this order the second job needs no barrier, and the two run side by side.
            jobs.push(self.weight_gradient(layer, splits, &deltas, &gradient)?);
            if layers.iter().any(|earlier| earlier.output.array == layer.input.array) {
                let same_input = |later: &Layer| {
                    (later.input.array, later.input.offset)
                        == (layer.input.array, layer.input.offset)
                };
                let accumulate = layers[i + 1..].iter().any(same_input);
                jobs.push(self.input_gradient(layer, &deltas, accumulate)?);
            }
        }
        jobs.push(self.gather(&splits, &gradient)?);
        jobs.push(self.state.step(self.layout, &gradient));
        Ok(jobs)
    }

    fn positions(&self, layer: &Layer) -> usize {
        self.capacity.learned * layer.output.area()
    }

    fn weight_gradient(
        &mut self,
        layer: &Layer,
        Splits { tiling, spare }: Splits,
        deltas: &Buffer,
        gradient: &Buffer,
    ) -> Result<Job, Error> {
        let shader = (self.layout.shader(layer))
            .constant("SPARE", spare)
            .reads("inputs", &self.array(Role::Values, layer.input)?)
            .reads("deltas", deltas)
            .writes("gradient", gradient)
            .code(shader!("weight_gradient"));
        let extent = [layer.taps() + 1, tiling.splits];
        Ok(tiling.job(shader, layer.output.quads, move |_| extent))
    }

    fn norm_gradient(
        &mut self,
        layer: &Layer,
        Splits { tiling: Tiling { splits, .. }, spare }: Splits,
        gradient: &Buffer,
    ) -> Result<Job, Error> {
        let shader = (self.layout.shader(layer))
            .constant("SPARE", spare)
            .reads("normalised", &self.array(Role::Sums, layer.output)?)
            .reads("deltas", &self.array(Role::Deltas, layer.output)?)
            .writes("gradient", gradient)
            .code(shader!("norm_gradient"));
        let shape = [1, layer.output.quads, self.positions(layer).div_ceil(2 * splits)];
        let tiling = Tiling { splits, ..Tiling::choose(Product::Forward, shape) };
        Ok(tiling.job(shader, layer.output.quads, move |_| [1, splits]))
    }

    fn input_gradient(
        &mut self,
        layer: &Layer,
        deltas: &Buffer,
        accumulate: bool,
    ) -> Result<Job, Error> {
        let Layer { input, output, kernel, stride, padding, .. } = *layer;
        let cells = [0, 1].map(|axis| (input.size[axis] + padding[axis]).div_ceil(stride[axis]));
        let reach = [0, 1].map(|axis| kernel[axis].div_ceil(stride[axis]));
        let shader = (self.with_weights(layer))
            .constant("CELLS", cells)
            .constant("REACH", reach)
            .constant("ACCUMULATE", accumulate)
            .reads("inputs", &self.array(Role::Values, input)?)
            .reads("deltas", deltas)
            .writes("input_deltas", &self.array(Role::Deltas, input)?)
            .code(shader!("input_gradient"));
        let height = move |rows: usize| (rows * cells[0] * cells[1]).div_ceil(4);
        let width = stride[0] * stride[1] * input.quads;
        let shape = [height(self.capacity.learned), width, reach[0] * reach[1] * output.quads];
        let tiling = Tiling::choose(Product::InputGradient, shape);
        Ok(tiling.job(shader, width, move |rows| [height(rows.learned), 1]))
    }

    fn gather(&self, splits: &[Splits], gradient: &Buffer) -> Result<Job, Error> {
        // `Layer` in `shaders/gather.wgsl`.
        let describe = |(layer, splits): (&Layer, &Splits)| {
            let (noisy, shared_bias) = (layer.tensors.sigma.is_some(), layer.shares_bias());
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
        let table: Vec<_> = self.layout.layers.iter().zip(splits).map(describe).collect();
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
