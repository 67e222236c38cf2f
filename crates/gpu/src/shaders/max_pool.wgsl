// The greatest of each channel under each place of the window.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    let at = place(index / CHANNELS, OUT.size);
    let c = index % CHANNELS;
    if at.x < call.total {
        let greatest = items[float_at(ITEMS, at.x, greatest_item(at.x, at.yz, c), c)];
        outputs[float_at(OUT, at.x, at.y * OUT.size.y + at.z, c)] = greatest;
    }
}
