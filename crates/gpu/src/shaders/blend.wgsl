// Moves the target weights towards the online ones.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let index = unfold(id) * THREADS + id.index;
    if index < PARAMETERS {
        let online = parameters[index];
        let old = parameters[PARAMETERS + index];
        let rate = select(call.rate, 1.0 - kept(index), index < TABLE);
        parameters[PARAMETERS + index] = select(old + rate * (online - old), online, rate == 1.0);
    }
}
