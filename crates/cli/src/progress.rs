//! Shows a job's progress on standard error.

use indicatif::{ProgressBar, ProgressStyle};
use waveport::{OnProgress, Progress};

/// Without a terminal there is no bar. A job that has taken this long then reports each tenth on a line of its own.
const QUIET_SECONDS: u64 = 10;

/// Runs a job with a bar, which is gone when it returns.
pub fn with_bar<T>(job: impl FnOnce(OnProgress<'_>) -> T) -> T {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {percent}%, {eta} left").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let result = job(&|progress| show(&bar, progress));
    bar.finish_and_clear();
    result
}

fn show(bar: &ProgressBar, Progress { activity, done, total }: Progress) {
    if done == 0 {
        bar.reset();
        bar.set_length(total);
        bar.set_prefix(activity);
    }
    let (before, tenths) = (bar.position(), |position: u64| position * 10 / total.max(1));
    bar.set_position(done.max(before));
    if bar.is_hidden() && bar.elapsed().as_secs() >= QUIET_SECONDS && tenths(done) > tenths(before) {
        log::info!("{activity}: {}0%", tenths(done));
    }
    if done == total {
        bar.finish_and_clear();
    }
}
