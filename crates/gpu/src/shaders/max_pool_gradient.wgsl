// Each item gathers the gradients of the windows in which it is the first of the greatest.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    let at = place(index / CHANNELS, ITEMS.size);
    let item = index / CHANNELS % COUNT;
    let c = index % CHANNELS;
    if at.x >= call.learned {
        return;
    }
    let padded = at.yz + PADDING;
    let first = (max(padded + STRIDE, KERNEL) - KERNEL) / STRIDE;
    let end = min(padded / STRIDE + 1, OUT.size);
    var sum = 0.0;
    for (var y = first.x; y < end.x; y++) {
        for (var x = first.y; x < end.y; x++) {
            if greatest_item(at.x, vec2u(y, x), c) == item {
                sum += deltas[float_at(OUT, at.x, y * OUT.size.y + x, c)];
            }
        }
    }
    put_item_delta(float_at(ITEMS, at.x, item, c), sum);
}
