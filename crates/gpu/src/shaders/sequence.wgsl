// A workgroup for each row. That of a sequence's first row goes through it all, with a thread for
// each quad of the state, and the others do nothing.

var<workgroup> shared_end: u32;

// The row after the sequence that begins at `first`, or `first` itself if none begins there.
fn sequence_end(first: u32, rows: u32, thread: u32) -> u32 {
    if thread == 0 {
        var end = first;
        if first < rows && links[nth_cell(LINK, first)].x == 0.0 {
            end++;
            while end < rows && links[nth_cell(LINK, end)].x != 0.0 {
                end++;
            }
        }
        shared_end = end;
    }
    return workgroupUniformLoad(&shared_end);
}
