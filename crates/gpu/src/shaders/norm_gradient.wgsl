// The gradients of LayerNorm's gain and shift are sums over positions, here two at a time.

const WIDTH = OUT.quads;

fn height() -> u32 {
    return 2;
}

fn depth() -> u32 {
    return (call.learned * AREA + 1) / 2;
}

fn left(i: u32, k: u32) -> mat4x4f {
    return mat4x4f(vec4f(1, 1, 0, 0), vec4f(0, 0, 1, 1), vec4f(), vec4f());
}

fn right(k: u32, j: u32) -> mat4x4f {
    let at = vec2u(nth_cell(OUT, 2 * k), nth_cell(OUT, 2 * k + 1)) + j;
    let second = select(0, at.y, 2 * k + 1 < call.learned * AREA);
    return mat4x4f(
        deltas[at.x] * normalised[at.x],
        deltas[second] * normalised[second],
        deltas[at.x],
        deltas[second],
    );
}

fn store(row: u32, j: u32, sum: vec4f) {
    let start = select(SPARE + (part - 1) * 4 * (TAPS + 1) * WIDTH, START, part == 0);
    gradient[start + (4 * TAPS + 1 + row) * WIDTH + j] = sum;
}
