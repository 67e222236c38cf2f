// Each thread finds the gradient of one channel of a row's items and queries.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    let row = index / CHANNELS;
    let c = index % CHANNELS;
    if row >= call.learned {
        return;
    }
    let slopes = float_at(OUT, row, 0, 0);
    let queries = float_at(ASKING, row, 0, WIDTH + c);
    let root = sqrt(f32(CHANNELS));
    for (var i = c; i < WIDTH; i += CHANNELS) {
        asking_deltas[float_at(ASKING, row, 0, i)] = deltas[slopes + i];
    }
    for (var item = 0u; item < COUNT; item++) {
        var sum = 0.0;
        for (var q = 0u; q < QUERIES; q++) {
            sum += deltas[slopes + item * QUERIES + q] * asking[queries + q * CHANNELS];
        }
        put_item_delta(float_at(ITEMS, row, item, c), sum / root);
    }
    for (var q = 0u; q < QUERIES; q++) {
        var sum = 0.0;
        for (var item = 0u; item < COUNT; item++) {
            sum += deltas[slopes + item * QUERIES + q] * items[float_at(ITEMS, row, item, c)];
        }
        asking_deltas[queries + q * CHANNELS] = sum / root;
    }
}
