// Estimates pi from the share of random points in a square that fall inside its quarter circle.
let most = if device_info().kind == "gpu" { 9 } else { 5 };

seed(2024);
for digits in 3..=most {
    let points = 10 ** digits;

    // Drawing, testing and counting fuse into one kernel, so the points never take any memory.
    let share = mean(rand(points) ** 2 + rand(points) ** 2 < 1);

    let estimate = 4 * share;
    let standard_error = 4 * sqrt(share * (1 - share) / points);
    assert_close(estimate, PI(), #{atol: 5 * standard_error});
    print(`10^${digits} points: ${estimate}, off by ${abs(estimate - PI())}`);
}
