// Each quad of the table adds up the gradients of the places that used its row, in order.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    if index < TABLE {
        var sum = vec4f();
        for (var position = 0u; position < call.learned * OUT.size.y; position++) {
            if codes[position] == index / OUT.quads {
                sum += deltas[nth_cell(OUT, position) + index % OUT.quads];
            }
        }
        gradient[index] = sum;
    }
}
