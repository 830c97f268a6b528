// Heat spreading through a square plate whose edges are held at zero, checked against the exact solution.
let side = if device_info().kind == "gpu" { 1025 } else { 33 };
let steps = if device_info().kind == "gpu" { 5000 } else { 100 };
let rate = 0.2; // Diffusivity * time step / spacing^2. Above 0.25 the scheme is unstable.

// One step, from `old` into `next`. The five slices and the arithmetic run as a single kernel.
fn diffuse(next, old, rate) {
    let centre = old[[1..-1, 1..-1]];
    let around = old[[..-2, 1..-1]] + old[[2.., 1..-1]] + old[[1..-1, ..-2]] + old[[1..-1, 2..]];
    next[[1..-1, 1..-1]] = centre + rate * (around - 4 * centre);
}

// A product of sines keeps its shape as it cools.
let wave = sin(PI() * linspace(0, 1, side, "f64"));
let start = wave.expand_dims(1) * wave;
let plate = start.copy();
let spare = zeros_like(plate);

let clock = timestamp();
for pair in 0..steps / 2 {
    diffuse(spare, plate, rate);
    diffuse(plate, spare, rate);
}
let seconds = clock.elapsed;

let decay = exp(-2 * rate * steps * (PI() / (side - 1)) ** 2);
assert_close(plate, start * decay, #{rtol: 1e-3});
print(`${steps} steps of ${side} x ${side} points took ${seconds} s on ${device_name()}`);
print(`the centre cooled from 1 to ${plate[side / 2][side / 2]}; the exact value is ${decay}`);
