// Writes the gradient of one number of the ITEMS, through the ReLU that made it.
fn put_item_delta(at: u32, delta: f32) {
    item_deltas[at] = select(0.0, delta, items[at] > 0.0) + select(0.0, item_deltas[at], ACCUMULATE);
}
