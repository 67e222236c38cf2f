// Copies one input from the upload (every row's floats, then codes, then bytes) into the view OUT.

const AREA = OUT.size.x * OUT.size.y;

fn element(row: u32, position: u32, channel: u32) -> f32 {
    if channel >= CHANNELS {
        return 0.0;
    }
    let index = OFFSET + channel * AREA + position;
    if !BYTES {
        return bitcast<f32>(upload[row * ROW_FLOATS + index]);
    }
    let byte = row * ROW_BYTES + index;
    return f32((upload[call.total * (ROW_FLOATS + ROW_CODES) + byte / 4] >> (byte % 4 * 8)) & 255) * SCALE;
}

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    let row = index / (AREA * OUT.quads);
    let position = index / OUT.quads % AREA;
    let j = index % OUT.quads;
    if row < call.total {
        outputs[nth_cell(OUT, index / OUT.quads) + j] = vec4f(
            element(row, position, 4 * j),
            element(row, position, 4 * j + 1),
            element(row, position, 4 * j + 2),
            element(row, position, 4 * j + 3),
        );
    }
}
