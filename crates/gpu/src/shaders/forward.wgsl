// outputs[position, channel] = windows[position, tap] x weights[tap, channel]

const WIDTH = OUT.quads;

fn first_position() -> u32 {
    return part * call.online * AREA;
}

fn height() -> u32 {
    return select(call.online, call.total - call.online, part == 1) * AREA;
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
    return weights(part, k, j);
}

fn store(row: u32, j: u32, sum: vec4f) {
    let bias = weights(part, TAPS, select(j, 0, SHARED_BIAS))[0];
    let value = sum + select(bias, bias.xxxx, SHARED_BIAS);
    outputs[nth_cell(OUT, first_position() + row) + j] = select(value, relu(value), RELU);
}
