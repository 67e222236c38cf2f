// The one matrix product, in 4x4 blocks whose vectors are rows. The shader before this one supplies
// height(), depth(), WIDTH, left(i, k), right(k, j) and store(row, j, sum).
//
// A thread keeps BLOCKS of the result in registers, and a workgroup has LANES such tiles. The sum
// is dealt out in turn to SLICES threads in each of SPLITS workgroups. The slices meet here and the
// splits in gather.wgsl, always in the same order.

const THREADS = LANES.x * LANES.y * SLICES;
const TILE = LANES * BLOCKS;
const TILES_ACROSS = (WIDTH + TILE.y - 1) / TILE.y;
// Slices are added pairwise until this many are left.
const LAST_SLICES = min(SLICES, 8u);
// Odd, so that the rows of a block fall in different memory banks.
const PITCH = THREADS + 1;

var<workgroup> sums: array<vec4f, 4 * PITCH>;

fn add_row(sum: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sum))));
}

fn add_product(sum: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(
        add_row(sum[0], a[0], b),
        add_row(sum[1], a[1], b),
        add_row(sum[2], a[2], b),
        add_row(sum[3], a[3], b),
    );
}

fn keep(row: u32, j: u32, sum: vec4f) {
    if row < height() && j < WIDTH {
        store(row, j, sum);
    }
}

fn share(thread: u32, block: mat4x4f) {
    sums[thread] = block[0];
    sums[thread + PITCH] = block[1];
    sums[thread + 2 * PITCH] = block[2];
    sums[thread + 3 * PITCH] = block[3];
}

fn shared_by(thread: u32) -> mat4x4f {
    return mat4x4f(
        sums[thread],
        sums[thread + PITCH],
        sums[thread + 2 * PITCH],
        sums[thread + 3 * PITCH],
    );
}

fn finish(thread: u32, slice: u32, i: u32, j: u32, block: mat4x4f) {
    if SLICES == 1 {
        keep(4 * i, j, block[0]);
        keep(4 * i + 1, j, block[1]);
        keep(4 * i + 2, j, block[2]);
        keep(4 * i + 3, j, block[3]);
        return;
    }
    share(thread, block);
    workgroupBarrier();
    for (var half = SLICES / 2; half >= LAST_SLICES; half /= 2) {
        if slice < half {
            share(thread, shared_by(thread) + shared_by(thread + half * SLICE_GAP));
        }
        workgroupBarrier();
    }
    for (var row = slice; row < 4; row += SLICES) {
        let first = thread - slice * SLICE_GAP + row * PITCH;
        var sum = sums[first];
        for (var other = 1u; other < LAST_SLICES; other++) {
            sum += sums[first + other * SLICE_GAP];
        }
        keep(4 * i + row, j, sum);
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(id: Thread) {
    let thread = id.index;
    part = id.group.z;
    let slice = thread / SLICE_GAP % SLICES;
    let lane = thread % SLICE_GAP + thread / (SLICE_GAP * SLICES) * SLICE_GAP;
    let i = unfold(id) / TILES_ACROSS * TILE.x + lane / LANES.y;
    let j = unfold(id) % TILES_ACROSS * TILE.y + lane % LANES.y;

    // Blocks past an edge repeat the last one, so the loop needs no test.
    let rows = min(vec2u(i, i + LANES.x), vec2u((height() - 1) / 4));
    let columns = min(vec2u(j, j + LANES.y), vec2u(WIDTH - 1));
    let end = select(0, depth(), 4 * i < height());
    var first = mat4x4f();
    var beside = mat4x4f();
    var below = mat4x4f();
    var across = mat4x4f();
    for (var k = part % SPLITS * SLICES + slice; k < end; k += SPLITS * SLICES) {
        let a = left(rows.x, k);
        let b = right(k, columns.x);
        var next_b = b;
        if BLOCKS.y == 2 {
            next_b = right(k, columns.y);
            beside = add_product(beside, a, next_b);
        }
        if BLOCKS.x == 2 {
            let next_a = left(rows.y, k);
            below = add_product(below, next_a, b);
            if BLOCKS.y == 2 {
                across = add_product(across, next_a, next_b);
            }
        }
        first = add_product(first, a, b);
    }

    finish(thread, slice, i, j, first);
    if BLOCKS.y == 2 {
        finish(thread, slice, i, j + LANES.y, beside);
    }
    if BLOCKS.x == 2 {
        finish(thread, slice, i + LANES.x, j, below);
        if BLOCKS.y == 2 {
            finish(thread, slice, i + LANES.x, j + LANES.y, across);
        }
    }
}
