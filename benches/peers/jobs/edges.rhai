// The strength of a colour picture's edges: grey levels, a Gaussian blur, and Sobel's operator.
let job = |picture| {
    let grey = sum(picture * gpu([0.299, 0.587, 0.114]), -1) / 255;
    let bell = gpu([1.0, 4.0, 6.0, 4.0, 1.0]) / 16;
    let smooth = correlate(grey, bell.expand_dims(1) * bell);
    let sobel = gpu([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]]);
    hypot(correlate(smooth, sobel), correlate(smooth, sobel.T))
};
