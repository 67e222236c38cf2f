// A layer is a convolution from the view IN to the view OUT; a dense one has a 1x1 image.
// The first quad of every array of activations is zero, and stands for whatever lies outside it.

const AREA = OUT.size.x * OUT.size.y;
// Quads under the window. Block TAPS of the weights holds the bias, the gain and the shift.
const TAPS = KERNEL.x * KERNEL.y * IN.quads;

// The third axis of the grid: which run of rows, or which split of a sum.
var<private> part: u32;

// Where a tap of the window at an output position lies in the input.
fn window(position: u32, tap: u32) -> u32 {
    let at = place(position, OUT.size);
    let corner = at.yz * STRIDE - PADDING;
    let span = KERNEL.y * IN.quads;
    let inside = all(PADDING == vec2u()) | all(corner + place(tap / IN.quads, KERNEL).yz < IN.size);
    let offset = tap / span * IN.size.y * IN.quads + tap % span;
    return select(0, cell(IN, at.x, corner) + offset, inside);
}

fn relu(value: vec4f) -> vec4f {
    // Unlike max, this keeps a NaN.
    return select(value, vec4f(), value < vec4f());
}
