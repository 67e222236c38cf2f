//! Finding a GPU, holding its memory, and turning its faults into errors.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use wgpu::wgt::PollType;
use wgpu::{Buffer, BufferUsages, DeviceType, Features, MapMode};

use crate::GpuError;

/// Bytes in a quad: the four floats that shaders read and write at once.
pub(crate) const QUAD: usize = 16;

/// How long to watch the device before sleeping. Waking takes longer than a small forward pass.
const SPIN: Duration = Duration::from_millis(2);

/// Mappable storage lets shaders read the upload and write the outputs without a copy.
const FEATURES: Features = Features::IMMEDIATES.union(Features::MAPPABLE_PRIMARY_BUFFERS);

/// A GPU, as one graphics interface presents it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adapter {
    /// The driver's name for it.
    pub name: String,
    /// `Vulkan`, `Metal` or `DirectX 12`.
    pub backend: String,
    /// Whether it is a program on the CPU, and so far slower than the CPU engine.
    pub software: bool,
}

impl Adapter {
    fn describe(adapter: &wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        let backend = match info.backend {
            wgpu::Backend::Dx12 => "DirectX 12".into(),
            other => format!("{other:?}"),
        };
        Self { name: info.name, backend, software: info.device_type == DeviceType::Cpu }
    }
}

/// The usable adapters, best first. A [`GpuLearner`](crate::GpuLearner) takes the first.
pub fn adapters() -> Vec<Adapter> {
    ranked_adapters().iter().map(Adapter::describe).collect()
}

fn ranked_adapters() -> Vec<wgpu::Adapter> {
    let descriptor = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::DISCARD_HAL_LABELS,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let instance = wgpu::Instance::new(descriptor.with_env());
    let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    adapters.retain(|adapter| adapter.features().contains(FEATURES));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
}

/// The first fault that wgpu has reported and no call has yet returned.
#[derive(Clone, Default)]
struct Fault(Arc<Mutex<Option<GpuError>>>);

impl Fault {
    fn slot(&self) -> MutexGuard<'_, Option<GpuError>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An open device.
pub(crate) struct Gpu {
    pub adapter: Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// The most bytes in one buffer.
    pub limit: u64,
    fault: Fault,
}

impl Gpu {
    pub fn open() -> Result<Self, GpuError> {
        let adapter = ranked_adapters().into_iter().next().ok_or(GpuError::NoAdapter)?;
        let limits = adapter.limits();
        // Shaders count bytes in 32 bits.
        let limit = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: FEATURES,
            required_limits: limits,
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        }))
        .map_err(|error| GpuError::Driver(error.to_string()))?;

        let fault = Fault::default();
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.slot().get_or_insert(match error {
                wgpu::Error::OutOfMemory { .. } => GpuError::OutOfMemory,
                other => GpuError::Driver(other.to_string()),
            });
        }));
        device.set_device_lost_callback(move |reason, message| {
            let cause = if message.is_empty() { format!("{reason:?}") } else { message };
            *on_loss.slot() = Some(GpuError::Lost(cause.to_lowercase()));
        });
        Ok(Self { adapter: Adapter::describe(&adapter), device, queue, limit, fault })
    }

    /// Returns the fault since the last check, if any. A lost device fails every check.
    pub fn check(&self) -> Result<(), GpuError> {
        let mut slot = self.fault.slot();
        match &*slot {
            Some(lost @ GpuError::Lost(_)) => Err(lost.clone()),
            _ => slot.take().map_or(Ok(()), Err),
        }
    }

    /// A zeroed storage buffer, which `what` names in errors.
    pub fn buffer(
        &self,
        what: &'static str,
        quads: usize,
        usage: BufferUsages,
    ) -> Result<Buffer, GpuError> {
        let size = quads.max(1).saturating_mul(QUAD) as u64;
        if size > self.limit {
            return Err(GpuError::TooLarge { what, bytes: size, limit: self.limit });
        }
        let buffer = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some(what),
            size,
            usage: usage | BufferUsages::STORAGE,
            mapped_at_creation: false,
        });
        self.check().map(|()| buffer)
    }

    /// A buffer that the host writes or reads. It is the host's after the next [`Self::wait`].
    pub fn mapped(
        &self,
        what: &'static str,
        quads: usize,
        mode: MapMode,
    ) -> Result<Mapped, GpuError> {
        let usage = match mode {
            MapMode::Read => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            MapMode::Write => BufferUsages::MAP_WRITE,
        };
        let mapped = Mapped { buffer: self.buffer(what, quads, usage)?, mode };
        mapped.reclaim();
        Ok(mapped)
    }

    /// Submits commands, and lends them the host's buffers until the next [`Self::wait`].
    pub fn submit(&self, commands: wgpu::CommandBuffer, lent: &[&Mapped]) -> Result<(), GpuError> {
        lent.iter().for_each(|mapped| mapped.buffer.unmap());
        self.queue.submit([commands]);
        lent.iter().for_each(|mapped| mapped.reclaim());
        self.check()
    }

    /// Waits until everything submitted is done.
    pub fn wait(&self) -> Result<(), GpuError> {
        // `wgpu::Device::poll` panics if the device is lost; the layer under it returns an error.
        let device = self.device.as_core().ok_or(GpuError::NoAdapter)?;
        let start = Instant::now();
        loop {
            let spin = !self.adapter.software && start.elapsed() < SPIN;
            let status =
                device.poll(if spin { PollType::Poll } else { PollType::wait_indefinitely() });
            self.check()?;
            if status.map_err(|error| GpuError::Lost(error.to_string()))?.is_queue_empty() {
                return Ok(());
            }
        }
    }
}

/// A buffer that passes between the host and the device.
pub(crate) struct Mapped {
    pub buffer: Buffer,
    mode: MapMode,
}

impl Mapped {
    fn reclaim(&self) {
        // A failure shows when the contents are asked for.
        self.buffer.map_async(self.mode, .., |_| ());
    }

    /// Writes `pieces` one after another from the start.
    pub fn write<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<(), GpuError> {
        let view = self.buffer.get_mapped_range_mut(..);
        let mut view = view.map_err(|error| GpuError::Lost(error.to_string()))?;
        let mut start = 0;
        for piece in pieces {
            view.slice(start..start + piece.len()).copy_from_slice(piece);
            start += piece.len();
        }
        Ok(())
    }

    pub fn read<T>(&self, reader: impl FnOnce(&[f32]) -> T) -> Result<T, GpuError> {
        let view = self.buffer.get_mapped_range(..);
        let view = view.map_err(|error| GpuError::Lost(error.to_string()))?;
        Ok(reader(bytemuck::cast_slice(&view)))
    }
}
