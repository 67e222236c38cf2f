// The mean and the greatest of each channel over the ITEMS, none of which is negative.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    let row = index / CHANNELS;
    let c = index % CHANNELS;
    if row >= call.total {
        return;
    }
    var sum = 0.0;
    var greatest = 0.0;
    for (var item = 0u; item < COUNT; item++) {
        let value = items[float_at(ITEMS, row, item, c)];
        sum += value;
        greatest = max(greatest, value);
    }
    outputs[float_at(OUT, row, 0, c)] = sum / f32(COUNT);
    outputs[float_at(OUT, row, 0, CHANNELS + c)] = greatest;
}
