//! The dispatches of an embedding.

use wgpu::Buffer;

use crate::GpuError;
use crate::kernel::{Dispatch, Shader, THREADS, shader};
use crate::layout::View;
use crate::passes::{Contents, PassBuilder};

impl PassBuilder<'_> {
    pub fn embed(&mut self, view: View, upload: &Buffer) -> Result<Dispatch, GpuError> {
        let shader = Shader::new()
            .constant("THREADS", THREADS)
            .constant("OUT", view)
            .constant("ROW_FLOATS", self.layout.row_floats)
            .constant("PARAMETERS", self.layout.parameters())
            .binds("upload", "u32", upload, true)
            .reads("parameters", &self.state.parameters)
            .binds("codes", "u32", &self.codes, false)
            .writes("outputs", &self.array(Contents::Values, view)?)
            .code(shader!("embed"));
        Ok(shader.over(move |rows| [(rows.total * view.area() * view.quads).div_ceil(THREADS), 1]))
    }

    pub fn embed_gradient(&mut self, view: View, gradient: &Buffer) -> Result<Dispatch, GpuError> {
        let quads = self.layout.table_quads();
        let shader = Shader::new()
            .constant("THREADS", THREADS)
            .constant("OUT", view)
            .constant("TABLE", quads)
            .binds("codes", "u32", &self.codes, true)
            .reads("deltas", &self.array(Contents::Deltas, view)?)
            .writes("gradient", gradient)
            .code(shader!("embed_gradient"));
        Ok(shader.over(move |_| [quads.div_ceil(THREADS), 1]))
    }
}
