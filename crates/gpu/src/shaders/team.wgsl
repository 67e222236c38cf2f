// Sums over teams of TEAM neighbouring threads, in a fixed order.

var<workgroup> terms: array<f32, THREADS>;

fn team_sum(thread: u32, term: vec4f) -> f32 {
    terms[thread] = (term.x + term.y) + (term.z + term.w);
    workgroupBarrier();
    for (var half = TEAM / 2; half > 0; half /= 2) {
        if thread % TEAM < half {
            terms[thread] += terms[thread + half];
        }
        workgroupBarrier();
    }
    let sum = terms[thread - thread % TEAM];
    workgroupBarrier();
    return sum;
}
