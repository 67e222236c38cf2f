// What changes between submissions. Everything else is a constant of the pipeline.
struct Call {
    // Rows stand in this order: learned, others through the online weights, then through the
    // target weights. These are the ends of the three runs.
    learned: u32,
    online: u32,
    total: u32,
    // The optimizer's step. In a blend, the rate is the online weights' share.
    rate: f32,
    first_decay: vec2f,
    second_decay: vec2f,
    root_scale: f32,
    epsilon: f32,
    adaptive: u32,
    max_norm: f32,
    // The quads of the table that are swept and their factor, and the rest of the table's step.
    swept: vec2u,
    sweep_factor: f32,
    table_rate: f32,
    table_share: f32,
    table_epsilon: f32,
}
var<immediate> call: Call;

// What a quad of the table keeps of its old value, or of its old second moment.
fn kept(quad: u32) -> f32 {
    return select(1.0, call.sweep_factor, quad >= call.swept.x && quad < call.swept.y);
}

// Activations in the order row, y, x, channel, counted in quads of four channels.
struct View {
    start: u32,
    stride: u32,
    size: vec2u,
    quads: u32,
}

// Splits a count of positions into (row, y, x).
fn place(position: u32, size: vec2u) -> vec3u {
    return vec3u(position / (size.x * size.y), position / size.y % size.x, position % size.y);
}

fn cell(view: View, row: u32, at: vec2u) -> u32 {
    return view.start + row * view.stride + (at.x * view.size.y + at.y) * view.quads;
}

fn nth_cell(view: View, position: u32) -> u32 {
    let area = view.size.x * view.size.y;
    return view.start + position / area * view.stride + position % area * view.quads;
}

// The place of one number of a view, counted in floats.
fn float_at(view: View, row: u32, item: u32, channel: u32) -> u32 {
    return 4 * (view.start + row * view.stride + item * view.quads) + channel;
}

struct Thread {
    @builtin(local_invocation_index) index: u32,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) grid: vec3u,
}

// The number of a thread's workgroup. A grid's side is limited, so a long run of them is folded.
fn unfold(id: Thread) -> u32 {
    return id.group.x + id.group.y * id.grid.x;
}
