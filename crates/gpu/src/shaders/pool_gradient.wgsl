// Every item shares the gradient of a mean, and the first of the greatest gets that of the greatest.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    let row = index / CHANNELS;
    let c = index % CHANNELS;
    if row >= call.learned {
        return;
    }
    var best = 0u;
    for (var item = 1u; item < COUNT; item++) {
        if items[float_at(ITEMS, row, item, c)] > items[float_at(ITEMS, row, best, c)] {
            best = item;
        }
    }
    let share = deltas[float_at(OUT, row, 0, c)] / f32(COUNT);
    let own = deltas[float_at(OUT, row, 0, CHANNELS + c)];
    for (var item = 0u; item < COUNT; item++) {
        put_item_delta(float_at(ITEMS, row, item, c), share + select(0.0, own, item == best));
    }
}
