// Equalises the histogram of each of a picture's channels.
let job = |picture| {
    let channels = [];
    for channel in 0..3 {
        let levels = picture[[.., .., channel]];
        let below = cumsum(histogram(levels, 256, 0, 256));
        channels.push((below * 255 / levels.size).astype("u8")[levels]);
    }
    stack(channels, -1)
};
