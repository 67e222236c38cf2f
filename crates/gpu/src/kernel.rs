//! Shaders specialised to one layer, and the command buffers that run them.

use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};
use swiftq_nn::{EmbeddingStep, OptimizerStep, Sweep};
use wgpu::Buffer;

use crate::GpuError;
use crate::device::Gpu;

/// The most threads in a workgroup.
pub(crate) const THREADS: usize = 256;

/// The longest run of workgroups that is not folded. A folded grid may have a few to spare.
pub(crate) const FOLD: usize = 1024;

/// The text of a file in `shaders/`.
macro_rules! shader {
    ($name:literal) => {
        include_str!(concat!("shaders/", $name, ".wgsl"))
    };
}
pub(crate) use shader;

/// The ends of the three runs of rows in a forward pass; see `Call` in `shaders/call.wgsl`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RowEnds {
    pub learned: usize,
    pub online: usize,
    pub total: usize,
}

/// A value that can be a constant in a shader.
pub(crate) trait Literal {
    fn wgsl(&self) -> String;
}

impl Literal for usize {
    fn wgsl(&self) -> String {
        format!("{self}u")
    }
}

impl Literal for bool {
    fn wgsl(&self) -> String {
        self.to_string()
    }
}

impl Literal for f32 {
    fn wgsl(&self) -> String {
        format!("{self:e}f")
    }
}

impl Literal for [usize; 2] {
    fn wgsl(&self) -> String {
        format!("vec2u({}, {})", self[0], self[1])
    }
}

/// For given rows: how many workgroups there are in a part, and how many parts.
type Workgroups = Box<dyn Fn(RowEnds) -> [usize; 2] + Send + Sync>;

/// A shader's text and the buffers that it names.
#[derive(Clone)]
pub(crate) struct Shader {
    source: String,
    /// Each with whether it is read-only.
    buffers: Vec<(Buffer, bool)>,
}

impl Shader {
    pub fn new() -> Self {
        Self { source: shader!("call").into(), buffers: Vec::new() }
    }

    pub fn code(mut self, code: &str) -> Self {
        self.source += code;
        self
    }

    pub fn constant(self, name: &str, value: impl Literal) -> Self {
        self.code(&format!("const {name} = {};\n", value.wgsl()))
    }

    pub fn reads(self, name: &str, buffer: &Buffer) -> Self {
        self.binds(name, "vec4f", buffer, true)
    }

    pub fn writes(self, name: &str, buffer: &Buffer) -> Self {
        self.binds(name, "vec4f", buffer, false)
    }

    pub fn binds(mut self, name: &str, element: &str, buffer: &Buffer, read_only: bool) -> Self {
        let (binding, access) = (self.buffers.len(), if read_only { "read" } else { "read_write" });
        self.buffers.push((buffer.clone(), read_only));
        self.code(&format!(
            "@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;\n"
        ))
    }

    pub fn over(self, grid: impl Fn(RowEnds) -> [usize; 2] + Send + Sync + 'static) -> Dispatch {
        Dispatch { shader: self, grid: Box::new(grid) }
    }
}

/// A shader and its grid, not yet compiled.
pub(crate) struct Dispatch {
    shader: Shader,
    grid: Workgroups,
}

/// A dispatch that is ready to run.
pub(crate) struct Kernel {
    pipeline: wgpu::ComputePipeline,
    buffers: wgpu::BindGroup,
    grid: Workgroups,
}

/// Every pipeline so far, by its source.
#[derive(Default)]
pub(crate) struct Pipelines(HashMap<String, wgpu::ComputePipeline>);

impl Pipelines {
    pub fn compile(
        &mut self,
        gpu: &Gpu,
        Dispatch { shader, grid }: Dispatch,
    ) -> Result<Kernel, GpuError> {
        let pipeline = match self.0.get(&shader.source) {
            Some(pipeline) => pipeline.clone(),
            None => pipeline(&gpu.device, &shader),
        };
        let entries = (0..).zip(&shader.buffers).map(|(binding, (buffer, _))| {
            wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() }
        });
        let buffers = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries.collect::<Vec<_>>(),
        });
        gpu.check()?;
        self.0.insert(shader.source, pipeline.clone());
        Ok(Kernel { pipeline, buffers, grid })
    }
}

/// `Call` in `shaders/call.wgsl`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Call {
    pub rows: [u32; 3],
    pub rate: f32,
    pub first_decay: [f32; 2],
    pub second_decay: [f32; 2],
    pub root_scale: f32,
    pub epsilon: f32,
    pub adaptive: u32,
    pub max_norm: f32,
    pub swept: [u32; 2],
    pub sweep_factor: f32,
    pub table_rate: f32,
    pub table_share: f32,
    pub table_epsilon: f32,
}

impl Call {
    pub fn for_step(step: OptimizerStep, max_norm: Option<f32>) -> Self {
        let OptimizerStep { rate, first_decay, second_decay, root_scale, epsilon, .. } = step;
        let (adaptive, max_norm) = (step.adaptive.into(), max_norm.unwrap_or(f32::MAX));
        Self {
            rate,
            first_decay,
            second_decay,
            root_scale,
            epsilon,
            adaptive,
            max_norm,
            ..Self::default()
        }
    }

    /// Adds the sweep of a table that has `quads` in each row.
    pub fn sweeping(self, Sweep { rows, factor }: Sweep, quads: usize) -> Self {
        Self {
            swept: [rows.start, rows.end].map(|row| (row * quads) as u32),
            sweep_factor: factor,
            ..self
        }
    }

    pub fn with_table(self, EmbeddingStep { sweep, step }: EmbeddingStep, quads: usize) -> Self {
        let (table_rate, table_share, table_epsilon) =
            (step.rate, step.second_decay[1], step.epsilon);
        Self { table_rate, table_share, table_epsilon, ..self }.sweeping(sweep, quads)
    }
}

fn pipeline(device: &wgpu::Device, shader: &Shader) -> wgpu::ComputePipeline {
    let entries =
        (0..).zip(&shader.buffers).map(|(binding, &(_, read_only))| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        });
    let buffers = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries.collect::<Vec<_>>(),
    });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts: &[Some(&buffers)],
        immediate_size: size_of::<Call>() as u32,
    });
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(shader.source.as_str().into()),
    });
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: Some(&layout),
        module: &module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    })
}

/// Records `kernels` in order, to run on `rows`.
pub(crate) fn encode(
    gpu: &Gpu,
    kernels: &[Kernel],
    rows: RowEnds,
    call: Call,
) -> wgpu::CommandBuffer {
    let call = Call { rows: [rows.learned, rows.online, rows.total].map(|end| end as u32), ..call };
    let mut encoder = gpu.device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    for kernel in kernels {
        let [groups, parts] = (kernel.grid)(rows);
        pass.set_pipeline(&kernel.pipeline);
        pass.set_bind_group(0, &kernel.buffers, &[]);
        pass.set_immediates(0, bytemuck::bytes_of(&call));
        let folds = groups.div_ceil(FOLD);
        pass.dispatch_workgroups(groups.div_ceil(folds) as u32, folds as u32, parts as u32);
    }
    drop(pass);
    encoder.finish()
}
