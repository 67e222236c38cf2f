// Clips the gradient and takes the step that swiftq_nn::OptimizerStep describes, or
// EmbeddingStep for the table.

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let thread = id.index;
    let total = team_sum(thread, squares[thread]);
    // By its bits, because a compiler may assume that floats are finite.
    let finite = (bitcast<u32>(total) & 0x7f800000) != 0x7f800000;
    let norm = select(total, sqrt(total), finite);
    if id.group.x == 0 && thread == 0 {
        last_norm[0] = vec4f(norm);
    }
    if !finite {
        return;
    }
    let clip = select(1.0, call.max_norm / norm, norm > call.max_norm);
    // The floor keeps padding from dividing by zero.
    let epsilon = max(call.epsilon, select(1e-15, 1e-30, CENTRED));
    for (var i = id.group.x * THREADS + thread; i < PARAMETERS; i += GROUPS * THREADS) {
        let g = gradient[i] * clip;
        if i < TABLE {
            var root = vec4f(1.0);
            if SECOND_MOMENT {
                second[i] = kept(i) * second[i] + call.table_share * g * g;
                root = sqrt(second[i]) + max(call.table_epsilon, 1e-15);
            }
            parameters[i] -= call.table_rate * g / root;
            continue;
        }
        var m = g;
        var v = vec4f();
        if FIRST_MOMENT {
            m = call.first_decay.x * first[i] + call.first_decay.y * g;
            first[i] = m;
        }
        if SECOND_MOMENT {
            v = call.second_decay.x * second[i] + call.second_decay.y * g * g;
            second[i] = v;
        }
        var direction = m;
        if CENTRED {
            direction = g / sqrt(max(v - m * m, vec4f()) + epsilon);
        } else if call.adaptive == 1 {
            direction = m / (call.root_scale * sqrt(v) + epsilon);
        }
        parameters[i] -= call.rate * direction;
    }
}
