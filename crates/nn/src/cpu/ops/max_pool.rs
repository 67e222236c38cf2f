//! [`Op::MaxPool`](crate::Op::MaxPool), with a row for each distinct patch as in a convolution.

use fearless_simd::Level;

use super::conv::Trace;
use super::patches::Window;

#[derive(Clone, Debug)]
pub struct MaxPool {
    pub window: Window,
    /// The index of the trace that it reads.
    pub source: usize,
}

impl MaxPool {
    /// Fills its own trace, which is the last of `traces`, for this many images.
    pub fn forward(&self, level: Level, images: usize, traces: &mut [Trace]) {
        let (own, earlier) = traces.split_last_mut().expect("it has a trace");
        let source = &mut earlier[self.source];
        own.patches.find(level, &self.window, source.patches.as_images(images));
        own.width = source.width;
        let ((_, [input, _]), (patches, [mut out, _])) =
            (source.outputs(false), own.outputs(false));
        patches.all(&self.window).greatest_rows(level, input.view(), &mut out);
    }

    /// Adds to the gradient of what it reads.
    pub fn backward(&self, level: Level, traces: &mut [Trace]) {
        let (own, earlier) = traces.split_last_mut().expect("it has a trace");
        let (_, [input, mut gradient]) = earlier[self.source].outputs(true);
        let (patches, [out, slopes]) = own.outputs(true);
        let read = [input.view(), out.view(), slopes.view()];
        patches.all(&self.window).scatter_to_greatest(level, read, &mut gradient);
    }
}
