// outputs[position, channel] = windows[position, tap] x weights[tap, channel]

const WIDTH = OUT.quads;

// Which of the three runs of rows this part takes. Without noise, the first two go together.
fn run() -> u32 {
    return select(2 * part, part, NOISY);
}

fn start_of(index: u32) -> u32 {
    return vec4u(0, select(call.online, call.learned, NOISY), call.online, call.total)[index] * AREA;
}

fn first_position() -> u32 {
    return start_of(run());
}

fn height() -> u32 {
    return start_of(run() + 1) - start_of(run());
}

fn depth() -> u32 {
    return TAPS;
}

fn left(i: u32, k: u32) -> mat4x4f {
    let positions = first_position() + min(4 * i + vec4u(0, 1, 2, 3), vec4u(height() - 1));
    return mat4x4f(
        inputs[window(positions.x, k)],
        inputs[window(positions.y, k)],
        inputs[window(positions.z, k)],
        inputs[window(positions.w, k)],
    );
}

fn right(k: u32, j: u32) -> mat4x4f {
    return weights(run(), k, j);
}

fn store(row: u32, j: u32, sum: vec4f) {
    let bias = weights(run(), TAPS, select(j, 0, SHARED_BIAS))[0];
    let value = sum + select(bias, bias.xxxx, SHARED_BIAS);
    outputs[nth_cell(OUT, first_position() + row) + j] = select(value, relu(value), RELU);
}
