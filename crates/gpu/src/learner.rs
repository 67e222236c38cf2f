//! A network that predicts and learns on a GPU.

use std::collections::HashMap;

use swiftq_nn::{Batch, Draw, Graph, Inputs, LossFn, Op, Outputs, Part, Pixels, Training, noise};

use crate::device::{Gpu, QUAD};
use crate::kernel::{Call, Kernel, Pipelines, RowEnds, encode};
use crate::layout::{DeviceLayout, HEADER};
use crate::lowering::lower;
use crate::passes::{Capacity, Passes};
use crate::state::DeviceState;
use crate::{Adapter, GpuError};

/// Predictions go to the device in pieces whose largest array is at most this many bytes.
const PIECE_BYTES: usize = 64 << 20;
/// The most rows in such a piece.
const PIECE_ROWS: usize = 4096;
/// Mesa's software adapter silently ends a shader's loops after 65,535 rounds in all.
const SOFTWARE_LOOPS: usize = 65_000;

/// A network with its target copy and optimizer, all held on a GPU.
///
/// The first batch of each size, to the next power of two, compiles shaders and allocates buffers.
pub struct GpuLearner {
    graph: Graph,
    layout: DeviceLayout,
    state: DeviceState,
    pipelines: Pipelines,
    prepared: HashMap<Capacity, Passes>,
    blend: Kernel,
    updates: u64,
    outputs: Vec<f32>,
    deltas: Vec<f32>,
    padded_deltas: Vec<f32>,
    gpu: Gpu,
}

impl GpuLearner {
    /// Puts `parameters` on the first of [`adapters`](crate::adapters), as the online weights and
    /// as the target's.
    pub fn new(graph: &Graph, training: Training, parameters: &[f32]) -> Result<Self, GpuError> {
        let unusable = |op: &Op| matches!(op, Op::Input { pixels: Pixels::Bytes(scale), .. } if !scale.is_finite());
        if graph.nodes().iter().any(|node| unusable(&node.op)) {
            return Err(GpuError::Invalid("the scale of an image's pixels must be finite".into()));
        }
        expect_length("parameters", parameters.len(), graph.parameters())?;
        let gpu = Gpu::open()?;
        let layout = lower(graph);
        let state = DeviceState::new(&gpu, &layout, training)?;
        let mut pipelines = Pipelines::default();
        let mut learner = Self {
            graph: graph.clone(),
            blend: pipelines.compile(&gpu, state.blend(&layout))?,
            layout,
            state,
            pipelines,
            prepared: HashMap::new(),
            updates: 0,
            outputs: Vec::new(),
            deltas: Vec::new(),
            padded_deltas: Vec::new(),
            gpu,
        };
        learner.write(Part::Online, parameters)?;
        if training.target {
            learner.blend_target(1.0)?;
        }
        Ok(learner)
    }

    /// The GPU in use.
    pub fn adapter(&self) -> &Adapter {
        &self.gpu.adapter
    }

    /// Evaluates any number of rows through the online weights. In a noisy network, the rows have
    /// the [draws](Draw::Action) from `draw` on, and so go to the device one at a time. A sequence
    /// has the draw of its first row.
    pub fn predict(&mut self, inputs: Inputs, draw: u64, out: &mut [f32]) -> Result<(), GpuError> {
        self.check_inputs(inputs)?;
        let width = self.layout.outputs.len();
        expect_length("outputs", out.len(), inputs.rows.saturating_mul(width))?;
        let DeviceLayout { row_floats, row_bytes, row_codes, .. } = self.layout;
        let widest = self.layout.arrays.iter().fold(1, |widest, &quads| widest.max(quads));
        let most = if self.layout.factors > 0 { 1 } else { PIECE_ROWS };
        let piece = 1 << (PIECE_BYTES / (widest * QUAD)).clamp(1, most).ilog2();
        let mut first = 0;
        while first < inputs.rows {
            let end = inputs.rows.min(first + piece);
            let rows =
                if self.layout.cell.is_some() { inputs.next_sequence(end) } else { end } - first;
            let floats = &inputs.floats[first * row_floats..][..rows * row_floats];
            let bytes = &inputs.bytes[first * row_bytes..][..rows * row_bytes];
            let codes = &inputs.codes[first * row_codes..][..rows * row_codes];
            self.draw_noise(1, [Draw::Action(draw + first as u64)]);
            let ends = RowEnds { learned: 0, online: rows, total: rows };
            self.with_passes(ends, |learner, passes| {
                learner.start_forward(
                    passes,
                    ends,
                    &[Some(Inputs { rows, floats, bytes, codes })],
                )?;
                learner.finish_forward(passes, ends)
            })?;
            out[first * width..][..rows * width].copy_from_slice(&self.outputs);
            first += rows;
        }
        Ok(())
    }

    /// One update: the forward passes, `loss` once on the host, then the backward pass, clipping
    /// and the optimizer's step, which the device finishes after this returns.
    ///
    /// Returns `None`, with nothing changed, if `loss` returned false or wrote a value that is not
    /// finite. Otherwise it returns the norm of the *previous* update's gradient, or zero at first,
    /// which spares a wait. An update whose norm is not finite is counted, but changes neither
    /// weights nor moments.
    pub fn fit(&mut self, batch: Batch, rate: f32, loss: LossFn) -> Result<Option<f32>, GpuError> {
        let batches = [Some(batch.learned), batch.online, batch.target];
        batches.into_iter().flatten().try_for_each(|inputs| self.check_inputs(inputs))?;
        let [learned, online, target] =
            batches.map(|inputs| inputs.map_or(0, |inputs| inputs.rows));
        if learned == 0 {
            return Err(GpuError::Invalid("an update needs at least one row to learn from".into()));
        }
        if batch.target.is_some() {
            self.state.place(&self.layout, Part::Target)?;
        }
        let rows = RowEnds { learned, online: learned + online, total: learned + online + target };
        self.draw_noise(0, [0, 1, 2].map(|pass| Draw::Pass(pass, self.updates)));
        self.with_passes(rows, |learner, passes| {
            learner.start_forward(passes, rows, &batches)?;
            let (training, updates) = (learner.state.training, learner.updates);
            let [table_rows, quads] = learner.layout.table_shape();
            let call =
                Call::for_step(training.optimizer.step(rate, updates), training.max_grad_norm)
                    .with_table(training.table_step(table_rows, rate, updates), quads);
            let backward = encode(&learner.gpu, &passes.backward, rows, call);
            learner.finish_forward(passes, rows)?;
            if !learner.apply_loss(rows, loss) {
                return Ok(None);
            }
            let norm = learner.state.norm.read(|norm| norm[0])?;
            passes.output_deltas.write([bytemuck::cast_slice(&learner.padded_deltas)])?;
            learner.gpu.submit(backward, &[&passes.output_deltas, &learner.state.norm])?;
            learner.updates += 1;
            Ok(Some(norm))
        })
    }

    /// Moves the target weights the share `tau` of the way to the online ones.
    pub fn blend_target(&mut self, tau: f32) -> Result<(), GpuError> {
        self.state.place(&self.layout, Part::Target)?;
        let kernels = std::slice::from_ref(&self.blend);
        let [rows, quads] = self.layout.table_shape();
        let sweep = self.state.training.table_blend(rows, tau, self.updates);
        let call = Call { rate: tau, ..Call::default() }.sweeping(sweep, quads);
        self.gpu.submit(encode(&self.gpu, kernels, RowEnds::default(), call), &[])
    }

    /// A copy of one of the buffers, in the order of [`Graph::tensors`].
    pub fn read(&self, part: Part) -> Result<Vec<f32>, GpuError> {
        let mut values = vec![0.0; self.graph.parameters()];
        self.state.read(&self.gpu, &self.layout, part, &mut values)?;
        Ok(values)
    }

    /// Replaces one of the buffers.
    pub fn write(&mut self, part: Part, values: &[f32]) -> Result<(), GpuError> {
        expect_length("parameters", values.len(), self.graph.parameters())?;
        self.state.write(&self.gpu, &self.layout, part, values)
    }

    /// The count of updates so far.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// Sets the count of updates, on which the optimizer's corrections and the noise depend.
    pub fn set_updates(&mut self, updates: u64) {
        self.updates = updates;
    }

    fn check_inputs(&self, inputs: Inputs) -> Result<(), GpuError> {
        let Inputs { rows, floats, bytes, codes } = inputs;
        if let Some(code) =
            codes.iter().find(|&&code| code as usize >= self.layout.table_shape()[0])
        {
            return Err(GpuError::Invalid(format!("the network's table has no row {code}")));
        }
        expect_length("input codes", codes.len(), rows.saturating_mul(self.layout.row_codes))?;
        expect_length("input floats", floats.len(), rows.saturating_mul(self.layout.row_floats))?;
        expect_length("input bytes", bytes.len(), rows.saturating_mul(self.layout.row_bytes))?;
        self.layout
            .cell
            .as_ref()
            .map_or(Ok(()), |cell| self.check_sequences(inputs, cell.state.quads))
    }

    fn check_sequences(&self, inputs: Inputs, quads: usize) -> Result<(), GpuError> {
        if inputs.next_sequence(0) > 0 {
            return Err(GpuError::Invalid("the first row has no row above it".into()));
        }
        let (most, mut first) = (SOFTWARE_LOOPS / (quads + 4), 0);
        while self.adapter().software && first < inputs.rows {
            let end = inputs.next_sequence(first + 1);
            if end - first > most {
                return Err(GpuError::Invalid(format!(
                    "a software adapter can take this state through at most {most} steps; use shorter sequences, or the CPU"
                )));
            }
            first = end;
        }
        Ok(())
    }

    /// Lends `work` the passes for `rows`. Any that fail are dropped, with whatever they had begun.
    fn with_passes<T>(
        &mut self,
        rows: RowEnds,
        work: impl FnOnce(&mut Self, &mut Passes) -> Result<T, GpuError>,
    ) -> Result<T, GpuError> {
        self.gpu.check()?;
        let capacity = Capacity::for_rows(rows);
        let mut passes = match self.prepared.remove(&capacity) {
            Some(passes) => passes,
            None => {
                Passes::new(&self.gpu, &self.layout, &self.state, &mut self.pipelines, capacity)?
            }
        };
        let result = work(self, &mut passes)?;
        self.prepared.insert(capacity, passes);
        Ok(result)
    }

    fn start_forward(
        &mut self,
        passes: &mut Passes,
        rows: RowEnds,
        batches: &[Option<Inputs>],
    ) -> Result<(), GpuError> {
        let floats = batches.iter().flatten().map(|inputs| bytemuck::cast_slice(inputs.floats));
        let codes = batches.iter().flatten().map(|inputs| bytemuck::cast_slice(inputs.codes));
        passes.upload.write(
            floats.chain(codes).chain(batches.iter().flatten().map(|inputs| inputs.bytes)),
        )?;
        let record = || encode(&self.gpu, &passes.forward, rows, Call::default());
        let recorded = passes.recorded.take().filter(|(recorded, _)| *recorded == rows);
        let commands = recorded.map_or_else(record, |(_, commands)| commands);
        self.gpu.submit(commands, &[&passes.upload, &passes.outputs])?;
        passes.recorded = Some((rows, record()));
        Ok(())
    }

    fn finish_forward(&mut self, passes: &Passes, rows: RowEnds) -> Result<(), GpuError> {
        self.gpu.wait()?;
        self.outputs.clear();
        passes.outputs.read(|padded| {
            for row in padded[4 * HEADER..].chunks(4 * self.layout.output_quads()).take(rows.total)
            {
                self.outputs.extend(self.layout.outputs.iter().map(|&place| row[place]));
            }
        })
    }

    /// Fills `padded_deltas`, unless `loss` abandons the update.
    fn apply_loss(&mut self, rows: RowEnds, loss: LossFn) -> bool {
        let (width, padded_width) = (self.layout.outputs.len(), 4 * self.layout.output_quads());
        let (online, target) = self.outputs.split_at(rows.online * width);
        let (learned, online) = online.split_at(rows.learned * width);
        self.deltas.clear();
        self.deltas.resize(learned.len(), 0.0);
        if !loss(Outputs { learned, online, target }, &mut self.deltas)
            || !self.deltas.iter().all(|delta| delta.is_finite())
        {
            return false;
        }
        self.padded_deltas.resize(4 * HEADER + rows.learned * padded_width, 0.0);
        let padded_rows = self.padded_deltas[4 * HEADER..].chunks_mut(padded_width);
        for (padded, row) in padded_rows.zip(self.deltas.chunks(width)) {
            self.layout.outputs.iter().zip(row).for_each(|(&place, &delta)| padded[place] = delta);
        }
        true
    }

    /// Puts `draws` on the device, for the runs of rows from `first` on.
    fn draw_noise<const N: usize>(&self, first: usize, draws: [Draw; N]) {
        let floats = 4 * self.layout.factors;
        if floats == 0 {
            return;
        }
        let (mut placed, mut factors) = (vec![0.0; N * floats], Vec::new());
        for (draw, out) in draws.into_iter().zip(placed.chunks_mut(floats)) {
            noise(&self.graph, self.state.training.noise_seed, draw, &mut factors);
            self.layout.place_noise(factors.drain(..), out);
        }
        let offset = (first * floats * size_of::<f32>()) as u64;
        self.gpu.queue.write_buffer(&self.state.noise, offset, bytemuck::cast_slice(&placed));
    }
}

fn expect_length(what: &str, given: usize, expected: usize) -> Result<(), GpuError> {
    if given == expected {
        Ok(())
    } else {
        Err(GpuError::Invalid(format!("the network needs {expected} {what}, not {given}")))
    }
}

#[cfg(test)]
mod tests;
