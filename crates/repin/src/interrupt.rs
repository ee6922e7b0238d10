//! Ctrl-C, which must not end the program between two files of one change.

use std::io;

/// From now on, Ctrl-C and SIGTERM end the program as usual, but only while no files are being replaced.
#[cfg(unix)]
pub fn spare_writes() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let end = move || {
        for signal in signals.forever() {
            let _paused = repin_source::Folder::pause_writing();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().spawn(end).map(drop)
}

#[cfg(not(unix))]
pub fn spare_writes() -> io::Result<()> {
    Ok(())
}
