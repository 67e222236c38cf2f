// LayerNorm and ReLU over the channels at each position, a team of threads to a position.
// Forwards, `sums` become `outputs`. Backwards, `deltas` become `outputs`, and `sums` are
// normalised in place for the gain's gradient.

// Zeroes the padding that ends each share of the units.
fn real(j: u32, value: vec4f) -> vec4f {
    let unit = 4 * (j % ((SHARE + 3) / 4)) + vec4u(0, 1, 2, 3);
    return select(vec4f(), value, unit < vec4u(SHARE));
}

fn team_mean(thread: u32, term: vec4f) -> f32 {
    return team_sum(thread, term) / f32(UNITS);
}

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let thread = id.index;
    let position = unfold(id) * (THREADS / TEAM) + thread / TEAM;
    let end = select(0, OUT.quads, position < select(call.total, call.learned, BACKWARD) * AREA);
    let first = nth_cell(OUT, position);
    let copy = u32(position >= call.online * AREA);
    let gain = copy * PARAMETERS + START + (4 * TAPS + 1) * OUT.quads;

    var sum = vec4f();
    for (var j = thread % TEAM; j < end; j += TEAM) {
        sum += real(j, sums[first + j]);
    }
    let mean = team_mean(thread, sum);
    var squares = vec4f();
    for (var j = thread % TEAM; j < end; j += TEAM) {
        let centred = real(j, sums[first + j] - mean);
        squares += centred * centred;
    }
    let scale = inverseSqrt(team_mean(thread, squares) + 1e-5);

    if !BACKWARD {
        for (var j = thread % TEAM; j < end; j += TEAM) {
            let normalised = (sums[first + j] - mean) * scale;
            let shift = parameters[gain + OUT.quads + j];
            outputs[first + j] = real(j, relu(normalised * parameters[gain + j] + shift));
        }
        return;
    }
    var shifts = vec4f();
    var stretches = vec4f();
    for (var j = thread % TEAM; j < end; j += TEAM) {
        let normalised = real(j, (sums[first + j] - mean) * scale);
        let delta = deltas[first + j] * parameters[gain + j];
        sums[first + j] = normalised;
        shifts += delta;
        stretches += delta * normalised;
    }
    let shift = team_mean(thread, shifts);
    let stretch = team_mean(thread, stretches);
    for (var j = thread % TEAM; j < end; j += TEAM) {
        let delta = deltas[first + j] * parameters[gain + j];
        outputs[first + j] = real(j, scale * (delta - shift - sums[first + j] * stretch));
    }
}
