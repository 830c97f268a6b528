use super::Environment;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use std::time::Duration;

/// Work that ends sooner than this never shows its bar.
const DELAY: Duration = Duration::from_millis(300);

/// A bar on a terminal's stderr, which vanishes when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    is_wanted: bool,
}

impl Progress {
    pub fn steps(environment: &Environment, label: &str, total: u64) -> Self {
        Self::new(environment, label, total, "{msg} {wide_bar} {pos}/{len}")
    }

    pub fn bytes(environment: &Environment, label: &str, total: u64) -> Self {
        Self::new(environment, label, total, "{msg} {wide_bar} {bytes}/{total_bytes}")
    }

    fn new(environment: &Environment, label: &str, total: u64, template: &str) -> Self {
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
            .with_message(label.to_owned())
            .with_finish(ProgressFinish::AndClear);
        Self { bar, is_wanted: environment.shows_progress }
    }

    pub fn advance(&self, amount: u64) {
        if self.is_wanted && self.bar.is_hidden() && self.bar.elapsed() > DELAY {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(amount);
    }
}
