//! The jobs of a forward pass. Online and target rows go through each layer together.

use swiftq_nn::Pixels;
use wgpu::Buffer;

use crate::Error;
use crate::kernel::{Job, Shader, THREADS, shader};
use crate::layout::{Input, Layer};
use crate::plan::{Planner, Role};
use crate::tiling::{Product, Tiling};

impl Planner<'_> {
    pub fn forward(&mut self, upload: &Buffer) -> Result<Vec<Job>, Error> {
        let mut jobs = Vec::new();
        for input in &self.layout.inputs {
            jobs.push(self.unpack(input, upload)?);
        }
        for layer in &self.layout.layers {
            jobs.push(self.product(layer)?);
            if layer.tensors.norm.is_some() {
                jobs.push(self.norm(layer, false)?);
            }
        }
        Ok(jobs)
    }

    fn unpack(&mut self, input: &Input, upload: &Buffer) -> Result<Job, Error> {
        let quads = input.view.area() * input.view.quads;
        let shader = Shader::new()
            .constant("THREADS", THREADS)
            .constant("OUT", input.view)
            .constant("CHANNELS", input.channels)
            .constant("OFFSET", input.offset)
            .constant("BYTES", input.pixels != Pixels::Floats)
            .constant("SCALE", if let Pixels::Bytes(scale) = input.pixels { scale } else { 1.0 })
            .constant("ROW_FLOATS", self.layout.row_floats)
            .constant("ROW_BYTES", self.layout.row_bytes)
            .binds("upload", "u32", upload, true)
            .writes("outputs", &self.array(Role::Values, input.view)?)
            .code(shader!("unpack"));
        Ok(shader.over(move |rows| [(rows.total * quads).div_ceil(THREADS), 1]))
    }

    /// The start of a shader that reads `layer`'s weights.
    pub fn with_weights(&self, layer: &Layer) -> Shader {
        (self.layout.shader(layer))
            .reads("parameters", &self.state.parameters)
            .reads("noise", &self.state.noise)
            .code(shader!("weights"))
    }

    fn product(&mut self, layer: &Layer) -> Result<Job, Error> {
        let normed = layer.tensors.norm.is_some();
        let outputs = self.array(if normed { Role::Sums } else { Role::Values }, layer.output)?;
        let shader = (self.with_weights(layer))
            .constant("RELU", !normed && !layer.is_output)
            .constant("SHARED_BIAS", layer.shares_bias())
            .reads("inputs", &self.array(Role::Values, layer.input)?)
            .writes("outputs", &outputs)
            .code(shader!("forward"));
        let (area, width) = (layer.output.area(), layer.output.quads);
        let shape = [(self.capacity.total * area).div_ceil(4), width, layer.taps()];
        Ok(Tiling::choose(Product::Forward, shape).job(shader, width, move |rows| {
            let target = rows.total - rows.online;
            [(rows.online.max(target) * area).div_ceil(4), if target == 0 { 1 } else { 2 }]
        }))
    }

    pub fn norm(&mut self, layer: &Layer, backward: bool) -> Result<Job, Error> {
        let (view, team) = (layer.output, layer.output.quads.next_power_of_two().min(THREADS));
        let (deltas, outputs) = if backward {
            (self.array(Role::Deltas, view)?, self.array(Role::SumDeltas, view)?)
        } else {
            // Going forwards, any buffer can stand for the deltas, which are not read.
            (self.state.noise.clone(), self.array(Role::Values, view)?)
        };
        let shader = (self.layout.shader(layer))
            .constant("BACKWARD", backward)
            .constant("THREADS", THREADS)
            .constant("TEAM", team)
            .constant("UNITS", layer.units())
            .constant("SHARE", layer.share)
            .reads("parameters", &self.state.parameters)
            .reads("deltas", &deltas)
            .writes("sums", &self.array(Role::Sums, view)?)
            .writes("outputs", &outputs)
            .code(shader!("team"))
            .code(shader!("norm"));
        Ok(shader.over(move |rows| {
            let positions = if backward { rows.learned } else { rows.total } * view.area();
            [positions.div_ceil(THREADS / team), 1]
        }))
    }
}
