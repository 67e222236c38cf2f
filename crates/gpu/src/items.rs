//! The dispatches that pool or score the items of a convolution.

use crate::GpuError;
use crate::kernel::{Dispatch, Shader, THREADS, shader};
use crate::layout::{ItemOp, View};
use crate::passes::{Contents, PassBuilder};

impl PassBuilder<'_> {
    /// The dispatches of the ops that come `after` this many layers, in the order of the pass.
    pub fn item_ops(&mut self, after: usize, backward: bool) -> Result<Vec<Dispatch>, GpuError> {
        let (ops, mut dispatches) = (&self.layout.item_ops, Vec::new());
        for (i, op) in ops.iter().enumerate().filter(|(_, op)| op.after == after) {
            if backward {
                let accumulate = self.layout.is_read(op.items, after, i + 1);
                dispatches.insert(0, self.item_gradient(op, accumulate)?);
            } else {
                dispatches.push(self.item_values(op)?);
            }
        }
        Ok(dispatches)
    }

    fn item_values(&mut self, op: &ItemOp) -> Result<Dispatch, GpuError> {
        let shader = self.with_items(op)?;
        let shader = self.floats(shader, "outputs", (Contents::Values, op.output), false)?;
        let (code, width) = match (op.asking, op.window) {
            (Some((_, [width, _])), _) => (shader!("score"), width),
            (_, Some(_)) => (shader!("max_pool"), op.output.area() * op.channels),
            _ => (shader!("pool"), op.channels),
        };
        Ok(shader.code(code).over(move |rows| [(rows.total * width).div_ceil(THREADS), 1]))
    }

    fn item_gradient(&mut self, op: &ItemOp, accumulate: bool) -> Result<Dispatch, GpuError> {
        let mut shader = self.with_items(op)?.constant("ACCUMULATE", accumulate);
        shader = self.floats(shader, "deltas", (Contents::Deltas, op.output), true)?;
        shader = self.floats(shader, "item_deltas", (Contents::Deltas, op.items), false)?;
        shader = shader.code(shader!("item_gradient"));
        shader = match op.asking {
            Some((view, _)) => self
                .floats(shader, "asking_deltas", (Contents::Deltas, view), false)?
                .code(shader!("score_gradient")),
            None if op.window.is_some() => shader.code(shader!("max_pool_gradient")),
            None => shader.code(shader!("pool_gradient")),
        };
        let width = op.channels * op.window.map_or(1, |_| op.items.area());
        Ok(shader.over(move |rows| [(rows.learned * width).div_ceil(THREADS), 1]))
    }

    /// The start of a shader that reads the op's inputs.
    fn with_items(&mut self, op: &ItemOp) -> Result<Shader, GpuError> {
        let shader = Shader::new()
            .constant("THREADS", THREADS)
            .constant("ITEMS", op.items)
            .constant("COUNT", op.items.area())
            .constant("CHANNELS", op.channels)
            .constant("OUT", op.output);
        let shader = self.floats(shader, "items", (Contents::Values, op.items), true)?;
        if let Some(window) = op.window {
            return Ok(shader
                .constant("KERNEL", window.kernel)
                .constant("STRIDE", window.stride)
                .constant("PADDING", window.padding)
                .code(shader!("greatest_item")));
        }
        let Some((view, [width, queries])) = op.asking else { return Ok(shader) };
        let shader =
            shader.constant("ASKING", view).constant("WIDTH", width).constant("QUERIES", queries);
        self.floats(shader, "asking", (Contents::Values, view), true)
    }

    fn floats(
        &mut self,
        shader: Shader,
        name: &str,
        (contents, view): (Contents, View),
        read_only: bool,
    ) -> Result<Shader, GpuError> {
        Ok(shader.binds(name, "f32", &self.array(contents, view)?, read_only))
    }
}
