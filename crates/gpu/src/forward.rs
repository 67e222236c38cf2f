//! The dispatches of a forward pass. Online and target rows go through each layer together.

use swiftq_nn::{Activation, Pixels};
use wgpu::Buffer;

use crate::GpuError;
use crate::kernel::{Dispatch, Shader, THREADS, shader};
use crate::layout::{DeviceLayer, Input};
use crate::passes::{Contents, PassBuilder};
use crate::tiling::{ProductKind, Tiling};

impl PassBuilder<'_> {
    pub fn forward(&mut self, upload: &Buffer) -> Result<Vec<Dispatch>, GpuError> {
        let mut dispatches = Vec::new();
        for input in &self.layout.inputs {
            dispatches.push(self.unpack(input, upload)?);
        }
        if let Some((view, _)) = self.layout.table {
            dispatches.push(self.embed(view, upload)?);
        }
        for (i, layer) in self.layout.layers.iter().enumerate() {
            dispatches.push(match self.layout.cell_at(i) {
                Some(cell) => self.cell(cell, false)?,
                None => self.product(layer)?,
            });
            if layer.tensors.norm.is_some() {
                dispatches.push(self.norm(layer, false)?);
            }
            dispatches.extend(self.item_ops(i + 1, false)?);
        }
        Ok(dispatches)
    }

    fn unpack(&mut self, input: &Input, upload: &Buffer) -> Result<Dispatch, GpuError> {
        let quads = input.view.area() * input.view.quads;
        let shader = Shader::new()
            .constant("THREADS", THREADS)
            .constant("OUT", input.view)
            .constant("CHANNELS", input.channels)
            .constant("OFFSET", input.offset)
            .constant("BYTES", input.pixels != Pixels::Floats)
            .constant("SCALE", if let Pixels::Bytes(scale) = input.pixels { scale } else { 1.0 })
            .constant("ROW_FLOATS", self.layout.row_floats)
            .constant("ROW_CODES", self.layout.row_codes)
            .constant("ROW_BYTES", self.layout.row_bytes)
            .binds("upload", "u32", upload, true)
            .writes("outputs", &self.array(Contents::Values, input.view)?)
            .code(shader!("unpack"));
        Ok(shader.over(move |rows| [(rows.total * quads).div_ceil(THREADS), 1]))
    }

    /// The start of a shader that reads `layer`'s weights.
    pub fn with_weights(&self, layer: &DeviceLayer) -> Shader {
        (self.layout.shader(layer))
            .reads("parameters", &self.state.parameters)
            .reads("noise", &self.state.noise)
            .code(shader!("weights"))
    }

    fn product(&mut self, layer: &DeviceLayer) -> Result<Dispatch, GpuError> {
        let normed = layer.tensors.norm.is_some();
        let outputs =
            self.array(if normed { Contents::Sums } else { Contents::Values }, layer.output)?;
        let shader = (self.with_weights(layer))
            .constant("RELU", layer.activation == Activation::Relu)
            .constant("SHARED_BIAS", layer.tensors.shares_bias())
            .reads("inputs", &self.array(Contents::Values, layer.input)?)
            .writes("outputs", &outputs)
            .code(shader!("forward"));
        let is_noisy = layer.tensors.sigma.is_some();
        let (area, width) = (layer.output.area(), layer.output.quads);
        let shape = [(self.capacity.total * area).div_ceil(4), width, layer.taps()];
        Ok(Tiling::choose(ProductKind::Forward, shape).dispatch(shader, width, move |rows| {
            let target = rows.total - rows.online;
            let parts = 1 + usize::from(is_noisy) + usize::from(target > 0);
            [(rows.online.max(target) * area).div_ceil(4), parts]
        }))
    }

    pub fn norm(&mut self, layer: &DeviceLayer, backward: bool) -> Result<Dispatch, GpuError> {
        let (view, team) = (layer.output, layer.output.quads.next_power_of_two().min(THREADS));
        let (deltas, outputs) = if backward {
            (self.array(Contents::Deltas, view)?, self.array(Contents::SumDeltas, view)?)
        } else {
            // Going forwards, any buffer can stand for the deltas, which are not read.
            (self.state.noise.clone(), self.array(Contents::Values, view)?)
        };
        let shader = (self.layout.shader(layer))
            .constant("BACKWARD", backward)
            .constant("THREADS", THREADS)
            .constant("TEAM", team)
            .constant("UNITS", layer.tensors.units())
            .constant("SHARE", layer.share)
            .reads("parameters", &self.state.parameters)
            .reads("deltas", &deltas)
            .writes("sums", &self.array(Contents::Sums, view)?)
            .writes("outputs", &outputs)
            .code(shader!("team"))
            .code(shader!("norm"));
        Ok(shader.over(move |rows| {
            let positions = if backward { rows.learned } else { rows.total } * view.area();
            [positions.div_ceil(THREADS / team), 1]
        }))
    }
}
