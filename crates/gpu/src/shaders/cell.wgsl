// A GRU. It leaves the candidates and the two gates in place of their sums, for the backward pass.

var<workgroup> state: array<vec4f, QUADS>;

fn sigmoid(x: vec4f) -> vec4f {
    return 1.0 / (1.0 + exp(-clamp(x, vec4f(-20.0), vec4f(20.0))));
}

@compute @workgroup_size(QUADS)
fn main(id: Thread) {
    let j = id.index;
    let first = unfold(id);
    let end = sequence_end(first, call.total, j);
    let run = select(0u, 2u, first >= call.online);
    var own = vec4f();
    if first < end {
        own = before[nth_cell(IN, first) + j];
    }
    for (var row = first; row < end; row++) {
        state[j] = own;
        workgroupBarrier();
        var for_candidate = weights(run, TAPS, j)[0];
        var for_update = weights(run, TAPS, QUADS + j)[0];
        var for_reset = weights(run, TAPS, 2 * QUADS + j)[0];
        for (var k = 0u; k < QUADS; k++) {
            for_candidate += weights(run, k, j) * state[k];
            for_update += weights(run, k, QUADS + j) * state[k];
            for_reset += weights(run, k, 2 * QUADS + j) * state[k];
        }
        workgroupBarrier();
        let at = nth_cell(GATES, row) + j;
        let update = sigmoid(gates[at + QUADS] + for_update);
        let reset = sigmoid(gates[at + 2 * QUADS] + for_reset);
        let candidate = 2.0 * sigmoid(2.0 * (gates[at] + reset * for_candidate)) - 1.0;
        gates[at] = candidate;
        gates[at + QUADS] = update;
        gates[at + 2 * QUADS] = reset;
        recalled[nth_cell(OUT, row) + j] = for_candidate;
        before[nth_cell(IN, row) + j] = own;
        own += update * (candidate - own);
        states[nth_cell(STATE, row) + j] = own;
        outputs[nth_cell(COPY, row) + j] = own;
    }
}
