//! Progress on a terminal, shown only once there has been something to wait for.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

const DELAY: Duration = Duration::from_millis(250);

/// Takes how many answers have come and how many are due. The bar draws only where stderr is a terminal.
pub fn of_scan(quiet: bool) -> impl Fn(usize, usize) + Send + Sync {
    let (start, bar) = (Instant::now(), Mutex::new(None));
    move |done, total| {
        let Some(mut bar) = bar.lock().ok().filter(|_| !quiet && start.elapsed() > DELAY) else {
            return;
        };
        if done == total {
            bar.take().inspect(ProgressBar::finish_and_clear);
        } else {
            let style = || {
                ProgressStyle::with_template("Scanning {bar:30} {pos}/{len}")
                    .unwrap_or_else(|_| ProgressStyle::default_bar())
            };
            bar.get_or_insert_with(|| ProgressBar::new(total as u64).with_style(style()))
                .set_position(done as u64);
        }
    }
}
