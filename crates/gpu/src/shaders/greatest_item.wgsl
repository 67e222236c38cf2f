// The first of the ITEMS under the window at `at` that has the greatest value of channel `c`.
fn greatest_item(row: u32, at: vec2u, c: u32) -> u32 {
    let first = max(at * STRIDE, PADDING) - PADDING;
    let end = min(at * STRIDE + KERNEL - PADDING, ITEMS.size);
    var best = first.x * ITEMS.size.y + first.y;
    for (var y = first.x; y < end.x; y++) {
        for (var x = first.y; x < end.y; x++) {
            let item = y * ITEMS.size.y + x;
            if items[float_at(ITEMS, row, item, c)] > items[float_at(ITEMS, row, best, c)] {
                best = item;
            }
        }
    }
    return best;
}
