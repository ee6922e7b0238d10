//! Runs a program on untrusted input, within limits.

use std::io::{self, Read, Seek};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use repin_kustomize::OutsideError;
use repin_source::MAX_FILE_BYTES;

use super::unavailable;

/// How much of a program's complaint is read.
const MAX_MESSAGE_BYTES: u64 = 64 << 10;

/// For one run of Helm.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    /// In bytes. It is enforced on Linux.
    pub memory: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_secs(60), memory: 2 << 30 }
    }
}

/// What it printed or, where it gave up of its own accord, its complaint.
pub fn run(command: &mut Command, limits: Limits) -> Result<Result<Vec<u8>, String>, OutsideError> {
    let broken = |error: io::Error| unavailable(format!("helm cannot be run: {error}"));
    let mut errors = tempfile::tempfile().map_err(broken)?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.try_clone().map_err(broken)?);
    let mut child = command.spawn().map_err(broken)?;
    let (sender, receiver) = mpsc::channel();
    let mut output = child.stdout.take().map(|pipe| pipe.take(MAX_FILE_BYTES + 1));
    let started = limit_memory(&child, limits.memory).and_then(|()| {
        std::thread::Builder::new().spawn(move || {
            let mut printed = Vec::new();
            let read = output.as_mut().map_or(Ok(0), |pipe| pipe.read_to_end(&mut printed));
            let _ = sender.send(read.map(|_| printed));
        })
    });
    let printed = started.map_err(broken).and_then(|_| match receiver.recv_timeout(limits.time) {
        Ok(Ok(printed)) if printed.len() as u64 <= MAX_FILE_BYTES => Ok(printed),
        Ok(Ok(_)) => Err(unavailable(format!(
            "Helm printed more than the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        ))),
        Ok(Err(error)) => Err(broken(error)),
        Err(_) => {
            Err(unavailable(format!("Helm ran past the limit of {} s", limits.time.as_secs_f64())))
        }
    });
    if printed.is_err() {
        let _ = child.kill();
    }
    let (status, printed) = (child.wait().map_err(broken)?, printed?);
    if status.success() {
        return Ok(Ok(printed));
    }
    let mut message = Vec::new();
    errors
        .rewind()
        .and_then(|()| errors.take(MAX_MESSAGE_BYTES).read_to_end(&mut message))
        .map_err(broken)?;
    let message = String::from_utf8_lossy(&message);
    match message.find("Error: ").filter(|_| status.code() == Some(1)) {
        Some(start) => Ok(Err(message[start + "Error: ".len()..].trim().to_owned())),
        None if message.contains("out of memory") || message.contains("cannot allocate memory") => {
            Err(unavailable(format!(
                "Helm needed more than the limit of {} MiB",
                limits.memory >> 20
            )))
        }
        None => Err(unavailable(format!(
            "Helm ended with {status}: {}",
            message.lines().next().unwrap_or_default()
        ))),
    }
}

/// Go reserves far more addresses than it uses, so the limit is on what can be written to.
#[cfg(target_os = "linux")]
fn limit_memory(child: &Child, bytes: u64) -> io::Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    for (resource, most) in [(Resource::Data, bytes), (Resource::Core, 0)] {
        let most = Some(getrlimit(resource).current.map_or(most, |own| own.min(most)));
        prlimit(Some(Pid::from_child(child)), resource, Rlimit { current: most, maximum: most })?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn limit_memory(_: &Child, _: u64) -> io::Result<()> {
    Ok(())
}
