// The weights as a matrix of inputs by outputs. Each run of rows has its own noise. The first two
// have the online weights, and the last has the target's.

fn block_at(first: u32) -> mat4x4f {
    return mat4x4f(
        parameters[first],
        parameters[first + OUT.quads],
        parameters[first + 2 * OUT.quads],
        parameters[first + 3 * OUT.quads],
    );
}

fn weights(run_index: u32, tap: u32, j: u32) -> mat4x4f {
    let first = run_index / 2 * PARAMETERS + START + 4 * tap * OUT.quads + j;
    let mean = block_at(first);
    if !NOISY {
        return mean;
    }
    let sigma = block_at(first + SIGMA_SHIFT);
    let inputs = noise[run_index * FACTORS + NOISE_START + tap];
    let outputs = noise[run_index * FACTORS + NOISE_START + TAPS + 1 + j];
    return mat4x4f(
        fma(sigma[0], inputs.x * outputs, mean[0]),
        fma(sigma[1], inputs.y * outputs, mean[1]),
        fma(sigma[2], inputs.z * outputs, mean[2]),
        fma(sigma[3], inputs.w * outputs, mean[3]),
    );
}
