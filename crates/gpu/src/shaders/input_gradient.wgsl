// The gradient at a layer's input, through the ReLU that made its first GATED quads.
//
// The padded input is cut into CELLS of one stride each. Every pixel of a cell is reached from the
// same REACH of output positions, so a cell is a row of the result, and its pixels and channels
// are the columns. No product is spent on taps that the stride skips.

const WIDTH = STRIDE.x * STRIDE.y * IN.quads;

fn height() -> u32 {
    return call.learned * CELLS.x * CELLS.y;
}

fn depth() -> u32 {
    return REACH.x * REACH.y * OUT.quads;
}

fn delta(row: u32, k: u32) -> vec4f {
    let at = place(min(row, height() - 1), CELLS);
    let back = place(k / OUT.quads, REACH).yz;
    let offset = k % OUT.quads - (back.x * OUT.size.y + back.y) * OUT.quads;
    let inside = all(at.yz - back < OUT.size);
    return deltas[select(0, cell(OUT, at.x, at.yz) + offset, inside)];
}

fn left(i: u32, k: u32) -> mat4x4f {
    return mat4x4f(delta(4 * i, k), delta(4 * i + 1, k), delta(4 * i + 2, k), delta(4 * i + 3, k));
}

fn right(k: u32, j: u32) -> mat4x4f {
    let at = place(j / IN.quads, STRIDE).yz + place(k / OUT.quads, REACH).yz * STRIDE;
    if any(KERNEL % STRIDE != vec2u()) && any(at >= KERNEL) {
        return mat4x4f();
    }
    let tap = (at.x * KERNEL.y + at.y) * IN.quads + j % IN.quads;
    return transpose(weights(0, tap, k % OUT.quads));
}

fn store(row: u32, j: u32, sum: vec4f) {
    let at = place(row, CELLS);
    let pixel = at.yz * STRIDE + place(j / IN.quads, STRIDE).yz - PADDING;
    if all(pixel < IN.size) {
        let index = cell(IN, at.x, pixel) + j % IN.quads;
        var value = sum;
        if j % IN.quads < GATED {
            value = select(vec4f(), sum, inputs[index] > vec4f());
        }
        if ACCUMULATE {
            value += input_deltas[index];
        }
        input_deltas[index] = value;
    }
}
