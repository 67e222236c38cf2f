//! The dispatches of a recurrent cell. A workgroup takes one sequence through all its steps.

use crate::GpuError;
use crate::kernel::{Dispatch, shader};
use crate::layout::DeviceCell;
use crate::passes::{Contents, PassBuilder};

impl PassBuilder<'_> {
    /// The pass through the cell, which takes the place of that through the layer that reads its state.
    pub fn cell(&mut self, cell: &DeviceCell, backward: bool) -> Result<Dispatch, GpuError> {
        let layer = &self.layout.layers[cell.layer];
        let shader = (self.with_weights(layer))
            .constant("GATES", cell.gates)
            .constant("LINK", cell.link)
            .constant("STATE", cell.state)
            .constant("QUADS", cell.state.quads)
            .reads("links", &self.array(Contents::Values, cell.link)?)
            .writes("gates", &self.array(Contents::Values, cell.gates)?)
            .writes("recalled", &self.array(Contents::Values, layer.output)?)
            .writes("before", &self.array(Contents::Values, layer.input)?)
            .code(shader!("sequence"));
        let shader = if backward {
            shader
                .reads("deltas", &self.array(Contents::Deltas, cell.state)?)
                .writes("gate_deltas", &self.array(Contents::Deltas, cell.gates)?)
                .writes("recalled_deltas", &self.array(Contents::Deltas, layer.output)?)
                .code(shader!("cell_gradient"))
        } else {
            shader
                .constant("COPY", cell.copy)
                .writes("states", &self.array(Contents::Values, cell.state)?)
                .writes("outputs", &self.array(Contents::Values, cell.copy)?)
                .code(shader!("cell"))
        };
        Ok(shader.over(move |rows| [if backward { rows.learned } else { rows.total }, 1]))
    }
}
