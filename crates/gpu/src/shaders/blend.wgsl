// Moves the target weights towards the online ones.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    if index < PARAMETERS {
        let online = parameters[index];
        let old = parameters[PARAMETERS + index];
        parameters[PARAMETERS + index] =
            select(old + call.rate * (online - old), online, call.rate == 1.0);
    }
}
