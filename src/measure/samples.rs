//! Sampling a time until it settles.

use std::time::{Duration, Instant};

const FEWEST: usize = 10;
const MOST: usize = 2000;

/// When there are enough samples.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Samples this close together are enough. So are noisier ones whose median stays this still as their number doubles.
    pub tolerance: f64,
    pub budget: Duration,
}

impl Effort {
    /// For a figure to quote.
    pub const THOROUGH: Self = Self { tolerance: 0.005, budget: Duration::from_millis(500) };

    /// For ranking, or a verdict.
    pub const QUICK: Self = Self { tolerance: 0.02, budget: Duration::from_millis(50) };
}

/// Sorted times, in seconds. There is at least one.
pub struct Samples(Vec<f64>);

impl Samples {
    /// `take(n)` gives n more. The first warms up and does not count, unless it alone uses up the budget.
    pub fn gather<E>(
        Effort { tolerance, budget }: Effort,
        mut take: impl FnMut(u32) -> Result<Vec<f64>, E>,
    ) -> Result<Self, E> {
        let warm_up = take(1)?;
        let start = Instant::now();
        let mut each = warm_up[0];
        if each > budget.as_secs_f64() {
            return Ok(Self(warm_up));
        }
        let mut samples = Self(vec![]);
        loop {
            let before = (!samples.0.is_empty()).then(|| samples.median());
            let affordable = budget.saturating_sub(start.elapsed()).as_secs_f64() / each.max(1e-6);
            samples.0.extend(take(samples.len().max(FEWEST).min(affordable as usize).max(1) as u32)?);
            samples.0.sort_by(f64::total_cmp);
            each = start.elapsed().as_secs_f64() / samples.len() as f64;
            let is_still = before.is_some_and(|before| (samples.median() - before).abs() <= tolerance * before);
            let is_settled = samples.len() >= FEWEST && (samples.noise() <= tolerance || is_still);
            if is_settled || samples.len() >= MOST || start.elapsed() >= budget {
                return Ok(samples);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn min(&self) -> f64 {
        self.0[0]
    }

    pub fn median(&self) -> f64 {
        f64::midpoint(self.0[(self.len() - 1) / 2], self.0[self.len() / 2])
    }

    /// The standard deviation as a share of the mean.
    pub fn noise(&self) -> f64 {
        let mean = self.0.iter().sum::<f64>() / self.len() as f64;
        let squares: f64 = self.0.iter().map(|sample| (sample - mean).powi(2)).sum();
        (squares / (self.len() - 1).max(1) as f64).sqrt() / mean.max(f64::MIN_POSITIVE)
    }
}
