// Each output is its own number from the ASKING layer, plus any item of its own times a query.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    let row = index / WIDTH;
    let i = index % WIDTH;
    if row >= call.total {
        return;
    }
    var sum = 0.0;
    if i < COUNT * QUERIES {
        let item = float_at(ITEMS, row, i / QUERIES, 0);
        let query = float_at(ASKING, row, 0, WIDTH + i % QUERIES * CHANNELS);
        for (var c = 0u; c < CHANNELS; c++) {
            sum += items[item + c] * asking[query + c];
        }
    }
    outputs[float_at(OUT, row, 0, i)] = asking[float_at(ASKING, row, 0, i)] + sum / sqrt(f32(CHANNELS));
}
