// gradient[tap, channel] = windows[position, tap]^T x deltas[position, channel]
// A last tap that is always one gives the bias its gradient.

const WIDTH = OUT.quads;

fn height() -> u32 {
    return 4 * TAPS + 1;
}

fn depth() -> u32 {
    return (call.learned * AREA + 3) / 4;
}

fn input(position: u32, tap: u32) -> vec4f {
    let index = window(min(position, call.learned * AREA - 1), tap);
    let value = inputs[select(index, 0, tap == TAPS)];
    return vec4f(value.x + f32(tap == TAPS), value.yzw);
}

fn left(i: u32, k: u32) -> mat4x4f {
    let p = 4 * k;
    return transpose(mat4x4f(input(p, i), input(p + 1, i), input(p + 2, i), input(p + 3, i)));
}

fn delta(position: u32, j: u32) -> vec4f {
    return deltas[select(0, nth_cell(OUT, position) + j, position < call.learned * AREA)];
}

fn right(k: u32, j: u32) -> mat4x4f {
    return mat4x4f(delta(4 * k, j), delta(4 * k + 1, j), delta(4 * k + 2, j), delta(4 * k + 3, j));
}

fn store(row: u32, j: u32, sum: vec4f) {
    let start = select(SPARE + (part - 1) * 4 * (TAPS + 1) * WIDTH, START, part == 0);
    gradient[start + row * WIDTH + j] = sum;
}
