// Completes the gradient: adds up its splits, derives that of the noise scales, and leaves each
// workgroup's sum of squares.

struct Layer {
    start: u32,
    end: u32,
    width: u32,
    splits: u32,
    // Where the splits after the first are.
    spare: u32,
    noisy: u32,
    noise_start: u32,
    shared_bias: u32,
}

fn splits_sum(layer: Layer, offset: u32) -> vec4f {
    var sum = gradient[layer.start + offset];
    for (var split = 1u; split < layer.splits; split++) {
        sum += gradient[layer.spare + (split - 1) * (layer.end - layer.start) + offset];
    }
    return sum;
}

fn complete(layer: Layer, index: u32) -> vec4f {
    let offset = index - layer.start;
    let row = offset / layer.width;
    let j = offset % layer.width;
    let bias_row = (layer.end - layer.start) / layer.width - 4;
    var sum = splits_sum(layer, offset);
    if layer.shared_bias == 1 && row == bias_row {
        // The bias is the first number of its row. Nothing reads the others.
        if j > 0 {
            return vec4f();
        }
        for (var other = 1u; other < layer.width; other++) {
            sum += splits_sum(layer, offset + other);
        }
        sum = vec4f(dot(sum, vec4f(1.0)), 0.0, 0.0, 0.0);
        gradient[index] = sum;
    } else if layer.splits > 1 {
        gradient[index] = sum;
    }
    if layer.noisy == 0 {
        return sum * sum;
    }
    let input = noise[layer.noise_start + row / 4][row % 4];
    let sigma = sum * (input * noise[layer.noise_start + bias_row / 4 + 1 + j]);
    gradient[index + SIGMA_SHIFT] = sigma;
    return sum * sum + sigma * sigma;
}

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let thread = id.index;
    var sum = vec4f();
    var layer = 0u;
    for (var index = id.group.x * THREADS + thread; index < MEANS; index += GROUPS * THREADS) {
        while index >= layers[layer].end {
            layer++;
        }
        sum += complete(layers[layer], index);
    }
    let total = team_sum(thread, sum);
    if thread == 0 {
        squares[id.group.x] = total;
    }
}
