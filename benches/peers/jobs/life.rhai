// Conway's game of life on a torus.
let job = |soup| {
    let alive = (soup < 0.3).astype("u8");
    for generation in 0..50 {
        let rows = alive + roll(alive, 1, 0) + roll(alive, -1, 0);
        let block = rows + roll(rows, 1, 1) + roll(rows, -1, 1);
        alive = ((block == 3) | (block - alive == 3)).astype("u8");
    }
    alive
};
