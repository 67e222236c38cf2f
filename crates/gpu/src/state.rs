//! The weights and moments on the device, and the shaders that move them.

use swiftq_nn::{Optimizer, Part, Training};
use wgpu::{Buffer, BufferUsages, MapMode};

use crate::GpuError;
use crate::device::{Gpu, Mapped, QUAD};
use crate::kernel::{Dispatch, FOLD, Shader, THREADS, shader};
use crate::layout::DeviceLayout;

/// The most workgroups in a pass over the gradient: a sum of squares from each fills one quad for
/// every thread of a workgroup.
pub(crate) const MOST_GROUPS: usize = 4 * THREADS;
const _: () = assert!(MOST_GROUPS <= FOLD, "these passes do not unfold their grids");

pub(crate) struct DeviceState {
    pub training: Training,
    /// The online weights, then the target's.
    pub parameters: Buffer,
    /// The noise factors of each of a batch's three passes.
    pub noise: Buffer,
    /// Partial sums of the gradient's squares.
    pub squares: Buffer,
    /// The norm of the last gradient.
    pub norm: Mapped,
    moments: [Buffer; 2],
}

impl DeviceState {
    pub fn new(gpu: &Gpu, layout: &DeviceLayout, training: Training) -> Result<Self, GpuError> {
        let copyable = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let quads = |part| if training.parts().contains(&part) { layout.parameters() } else { 0 };
        let moment = |part| gpu.buffer("optimizer's moments", quads(part), copyable);
        Ok(Self {
            training,
            parameters: gpu.buffer(
                "weights",
                quads(Part::Online) + quads(Part::Target),
                copyable,
            )?,
            noise: gpu.buffer("noise factors", 3 * layout.factors, BufferUsages::COPY_DST)?,
            squares: gpu.buffer("sums of squares", THREADS, BufferUsages::empty())?,
            norm: gpu.mapped("gradient norms", 1, MapMode::Read)?,
            moments: [moment(Part::FirstMoment)?, moment(Part::SecondMoment)?],
        })
    }

    /// The buffer that holds `part`, and its offset there in bytes.
    pub fn place(&self, layout: &DeviceLayout, part: Part) -> Result<(&Buffer, u64), GpuError> {
        if !self.training.parts().contains(&part) {
            return Err(GpuError::Invalid(format!("this learner has no {part:?} buffer")));
        }
        Ok(match part {
            Part::Online => (&self.parameters, 0),
            Part::Target => (&self.parameters, (layout.parameters() * QUAD) as u64),
            Part::FirstMoment => (&self.moments[0], 0),
            Part::SecondMoment => (&self.moments[1], 0),
        })
    }

    pub fn read(
        &self,
        gpu: &Gpu,
        layout: &DeviceLayout,
        part: Part,
        out: &mut [f32],
    ) -> Result<(), GpuError> {
        let (buffer, offset) = self.place(layout, part)?;
        let copy = gpu.mapped("weights", layout.parameters(), MapMode::Read)?;
        gpu.wait()?;
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, offset, &copy.buffer, 0, copy.buffer.size());
        gpu.submit(encoder.finish(), &[&copy])?;
        gpu.wait()?;
        copy.read(|placed| layout.for_each_parameter(|i, place| out[i] = placed[place]))
    }

    pub fn write(
        &self,
        gpu: &Gpu,
        layout: &DeviceLayout,
        part: Part,
        values: &[f32],
    ) -> Result<(), GpuError> {
        let (buffer, offset) = self.place(layout, part)?;
        let mut placed = vec![0.0; 4 * layout.parameters()];
        layout.for_each_parameter(|i, place| placed[place] = values[i]);
        gpu.queue.write_buffer(buffer, offset, bytemuck::cast_slice(&placed));
        gpu.queue.submit([]);
        gpu.wait()
    }

    pub fn step(&self, layout: &DeviceLayout, gradient: &Buffer) -> Dispatch {
        let parts = self.training.parts();
        let groups = layout.parameters().div_ceil(THREADS).min(MOST_GROUPS);
        Shader::new()
            .constant("THREADS", THREADS)
            .constant("TEAM", THREADS)
            .constant("GROUPS", groups)
            .constant("PARAMETERS", layout.parameters())
            .constant("TABLE", layout.table_quads())
            .constant("FIRST_MOMENT", parts.contains(&Part::FirstMoment))
            .constant("SECOND_MOMENT", parts.contains(&Part::SecondMoment))
            .constant(
                "CENTRED",
                matches!(self.training.optimizer, Optimizer::CentredRmsProp { .. }),
            )
            .reads("gradient", gradient)
            .reads("squares", &self.squares)
            .writes("parameters", &self.parameters)
            .writes("first", &self.moments[0])
            .writes("second", &self.moments[1])
            .writes("last_norm", &self.norm.buffer)
            .code(shader!("team"))
            .code(shader!("step"))
            .over(move |_| [groups, 1])
    }

    pub fn blend(&self, layout: &DeviceLayout) -> Dispatch {
        let quads = layout.parameters();
        Shader::new()
            .constant("THREADS", THREADS)
            .constant("PARAMETERS", quads)
            .constant("TABLE", layout.table_quads())
            .writes("parameters", &self.parameters)
            .code(shader!("blend"))
            .over(move |_| [quads.div_ceil(THREADS), 1])
    }
}
