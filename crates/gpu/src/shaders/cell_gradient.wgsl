// Goes from a sequence's last row to its first, adding to each row's gradient that of the next one's state.

var<workgroup> slopes: array<vec4f, 3 * QUADS>;

@compute @workgroup_size(QUADS)
fn main(id: Thread) {
    let j = id.index;
    let first = unfold(id);
    var later = vec4f();
    for (var next = sequence_end(first, call.learned, j); next > first; next--) {
        let row = next - 1;
        let at = nth_cell(GATES, row) + j;
        let candidate = gates[at];
        let update = gates[at + QUADS];
        let reset = gates[at + 2 * QUADS];
        let total = deltas[nth_cell(STATE, row) + j] + later;
        later = total * (1.0 - update);
        let of_sum = total * update * (1.0 - candidate * candidate);
        let of_update = later * update * (candidate - before[nth_cell(IN, row) + j]);
        let own = nth_cell(OUT, row) + j;
        let of_reset = of_sum * reset * (1.0 - reset) * recalled[own];
        gate_deltas[at] = of_sum;
        gate_deltas[at + QUADS] = of_update;
        gate_deltas[at + 2 * QUADS] = of_reset;
        recalled_deltas[own] = of_sum * reset;
        recalled_deltas[own + QUADS] = of_update;
        recalled_deltas[own + 2 * QUADS] = of_reset;
        slopes[j] = of_sum * reset;
        slopes[QUADS + j] = of_update;
        slopes[2 * QUADS + j] = of_reset;
        workgroupBarrier();
        for (var k = 0u; k < QUADS; k++) {
            later += slopes[k] * weights(0, j, k)
                + slopes[QUADS + k] * weights(0, j, QUADS + k)
                + slopes[2 * QUADS + k] * weights(0, j, 2 * QUADS + k);
        }
        workgroupBarrier();
    }
}
