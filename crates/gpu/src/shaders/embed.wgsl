// Copies the rows of the table that the uploaded codes name into the view OUT, and keeps the codes
// for the backward pass.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    let position = index / OUT.quads;
    let j = index % OUT.quads;
    if position < call.total * OUT.size.y {
        let code = upload[call.total * ROW_FLOATS + position];
        let copy = u32(position >= call.online * OUT.size.y);
        outputs[nth_cell(OUT, position) + j] = parameters[copy * PARAMETERS + code * OUT.quads + j];
        if j == 0 {
            codes[position] = code;
        }
    }
}
