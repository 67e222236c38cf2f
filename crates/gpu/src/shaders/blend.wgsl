// Moves the target weights towards the online ones.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = unfold(group) * THREADS + thread;
    if index < PARAMETERS {
        let online = parameters[index];
        let old = parameters[PARAMETERS + index];
        parameters[PARAMETERS + index] =
            select(old + call.rate * (online - old), online, call.rate == 1.0);
    }
}
