//! The buffers and kernels for batches up to a certain size.

use std::collections::HashMap;

use wgpu::{Buffer, BufferUsages, MapMode};

use crate::GpuError;
use crate::device::{Gpu, Mapped, QUAD};
use crate::kernel::{Dispatch, Kernel, Pipelines, RowEnds};
use crate::layout::{DeviceLayout, HEADER, View};
use crate::state::DeviceState;

/// The rows that some passes have room for. Powers of two keep the sizes few, and make the order of
/// every sum depend on the batch alone, never on earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Capacity {
    /// Zero where they only predict.
    pub learned: usize,
    pub total: usize,
}

impl Capacity {
    pub fn for_rows(rows: RowEnds) -> Self {
        let round = |rows: usize| if rows == 0 { 0 } else { rows.next_power_of_two() };
        Self { learned: round(rows.learned), total: round(rows.total) }
    }
}

/// What an array holds for each of the layout's activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Contents {
    Values,
    /// The gradient of the values, before their ReLU.
    Deltas,
    /// What LayerNorm reads.
    Sums,
    /// The gradient of the sums.
    SumDeltas,
}

pub(crate) struct Passes {
    pub upload: Mapped,
    pub outputs: Mapped,
    pub output_deltas: Mapped,
    pub forward: Vec<Kernel>,
    pub backward: Vec<Kernel>,
    /// A forward pass recorded while the device was busy, in case the same rows come again.
    pub recorded: Option<(RowEnds, wgpu::CommandBuffer)>,
}

impl Passes {
    pub fn new(
        gpu: &Gpu,
        layout: &DeviceLayout,
        state: &DeviceState,
        pipelines: &mut Pipelines,
        capacity: Capacity,
    ) -> Result<Self, GpuError> {
        let input = (capacity.total
            * (4 * (layout.row_floats + layout.row_codes) + layout.row_bytes))
            .div_ceil(QUAD);
        let output = |rows: usize| HEADER + rows * layout.output_quads();
        let upload = gpu.mapped("inputs of a batch", input, MapMode::Write)?;
        let outputs = gpu.mapped("outputs of a batch", output(capacity.total), MapMode::Read)?;
        let output_deltas =
            gpu.mapped("outputs of a batch", output(capacity.learned), MapMode::Write)?;

        let last = layout.output_array;
        let arrays = HashMap::from([
            ((Contents::Values, last), outputs.buffer.clone()),
            ((Contents::Deltas, last), output_deltas.buffer.clone()),
        ]);
        let codes = (capacity.total * layout.row_codes).div_ceil(4);
        let codes = gpu.buffer("codes of a batch", codes, BufferUsages::empty())?;
        let mut builder = PassBuilder { gpu, layout, state, capacity, codes, arrays };
        let forward = builder.forward(&upload.buffer)?;
        let backward = if capacity.learned == 0 { Vec::new() } else { builder.backward()? };
        let mut compile = |dispatches: Vec<Dispatch>| -> Result<Vec<Kernel>, GpuError> {
            dispatches.into_iter().map(|dispatch| pipelines.compile(gpu, dispatch)).collect()
        };
        let (forward, backward) = (compile(forward)?, compile(backward)?);
        gpu.wait()?;
        Ok(Self { upload, outputs, output_deltas, forward, backward, recorded: None })
    }
}

/// Writes the passes' dispatches, and makes each array when one first needs it.
pub(crate) struct PassBuilder<'a> {
    pub gpu: &'a Gpu,
    pub layout: &'a DeviceLayout,
    pub state: &'a DeviceState,
    pub capacity: Capacity,
    pub codes: Buffer,
    arrays: HashMap<(Contents, usize), Buffer>,
}

impl PassBuilder<'_> {
    pub fn array(&mut self, role: Contents, view: View) -> Result<Buffer, GpuError> {
        if let Some(buffer) = self.arrays.get(&(role, view.array)) {
            return Ok(buffer.clone());
        }
        let rows = match role {
            Contents::Values | Contents::Sums => self.capacity.total,
            Contents::Deltas | Contents::SumDeltas => self.capacity.learned,
        };
        let quads = HEADER + rows * view.stride;
        let buffer = self.gpu.buffer("activations of a batch", quads, BufferUsages::empty())?;
        self.arrays.insert((role, view.array), buffer.clone());
        Ok(buffer)
    }
}
