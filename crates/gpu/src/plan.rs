//! The buffers and kernels for batches up to a certain size.

use std::collections::HashMap;

use wgpu::{Buffer, BufferUsages, MapMode};

use crate::Error;
use crate::device::{Gpu, Mapped, QUAD};
use crate::kernel::{Job, Kernel, Pipelines, Rows};
use crate::layout::{HEADER, Layout, View};
use crate::state::State;

/// The rows that a plan has room for. Powers of two keep the plans few, and make the order of
/// every sum depend on the batch alone, never on earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Capacity {
    /// Zero in a plan that only predicts.
    pub learned: usize,
    pub total: usize,
}

impl Capacity {
    pub fn for_rows(rows: Rows) -> Self {
        let round = |rows: usize| if rows == 0 { 0 } else { rows.next_power_of_two() };
        Self { learned: round(rows.learned), total: round(rows.total) }
    }
}

/// What an array holds for each of the layout's activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Values,
    /// The gradient of the values, before their ReLU.
    Deltas,
    /// What LayerNorm reads.
    Sums,
    /// The gradient of the sums.
    SumDeltas,
}

pub(crate) struct Plan {
    pub upload: Mapped,
    pub outputs: Mapped,
    pub output_deltas: Mapped,
    pub forward: Vec<Kernel>,
    pub backward: Vec<Kernel>,
    /// A forward pass recorded while the device was busy, in case the same rows come again.
    pub recorded: Option<(Rows, wgpu::CommandBuffer)>,
}

impl Plan {
    pub fn new(
        gpu: &Gpu,
        layout: &Layout,
        state: &State,
        pipelines: &mut Pipelines,
        capacity: Capacity,
    ) -> Result<Self, Error> {
        let input = (capacity.total * (4 * layout.row_floats + layout.row_bytes)).div_ceil(QUAD);
        let output = |rows: usize| HEADER + rows * layout.output_quads();
        let upload = gpu.mapped("inputs of a batch", input, MapMode::Write)?;
        let outputs = gpu.mapped("outputs of a batch", output(capacity.total), MapMode::Read)?;
        let output_deltas =
            gpu.mapped("outputs of a batch", output(capacity.learned), MapMode::Write)?;

        let last = layout.arrays.len() - 1;
        let arrays = HashMap::from([
            ((Role::Values, last), outputs.buffer.clone()),
            ((Role::Deltas, last), output_deltas.buffer.clone()),
        ]);
        let mut planner = Planner { gpu, layout, state, capacity, arrays };
        let forward = planner.forward(&upload.buffer)?;
        let backward = if capacity.learned == 0 { Vec::new() } else { planner.backward()? };
        let mut compile = |jobs: Vec<Job>| -> Result<Vec<Kernel>, Error> {
            jobs.into_iter().map(|job| pipelines.compile(gpu, job)).collect()
        };
        let (forward, backward) = (compile(forward)?, compile(backward)?);
        gpu.wait()?;
        Ok(Self { upload, outputs, output_deltas, forward, backward, recorded: None })
    }
}

/// Writes a plan's jobs, and makes each array when one first needs it.
pub(crate) struct Planner<'a> {
    pub gpu: &'a Gpu,
    pub layout: &'a Layout,
    pub state: &'a State,
    pub capacity: Capacity,
    arrays: HashMap<(Role, usize), Buffer>,
}

impl Planner<'_> {
    pub fn array(&mut self, role: Role, view: View) -> Result<Buffer, Error> {
        if let Some(buffer) = self.arrays.get(&(role, view.array)) {
            return Ok(buffer.clone());
        }
        let rows = match role {
            Role::Values | Role::Sums => self.capacity.total,
            Role::Deltas | Role::SumDeltas => self.capacity.learned,
        };
        let quads = HEADER + rows * view.stride;
        let buffer = self.gpu.buffer("activations of a batch", quads, BufferUsages::empty())?;
        self.arrays.insert((role, view.array), buffer.clone());
        Ok(buffer)
    }
}
