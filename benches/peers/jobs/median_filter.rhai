// The median of each 3 × 3 window.
let job = |picture| {
    let n = picture.len - 2;
    let windows = [];
    for y in 0..3 {
        for x in 0..3 { windows.push(picture[[y..y + n, x..x + n]]); }
    }
    sort(stack(windows, -1))[[.., .., 4]]
};
