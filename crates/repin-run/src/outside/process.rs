//! Runs a program on untrusted input, within limits.

use std::io::{self, Read, Seek};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use repin_kustomize::OutsideError;
use repin_source::MAX_FILE_BYTES;

use super::unavailable;

/// How much of a program's complaint is read.
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
/// A program can fill some tens of megabytes in this time.
const LOOK_EVERY: Duration = Duration::from_millis(10);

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
    let mut errors = tempfile::tempfile().map_err(broken)?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.try_clone().map_err(broken)?);
    let mut child = command.spawn().map_err(broken)?;
    let (sender, receiver) = mpsc::channel();
    let mut output = child.stdout.take().map(|pipe| pipe.take(MAX_FILE_BYTES + 1));
    let reader = std::thread::Builder::new().spawn(move || {
        let mut printed = Vec::new();
        let read = output.as_mut().map_or(Ok(0), |pipe| pipe.read_to_end(&mut printed));
        let _ = sender.send(read.map(|_| printed));
    });
    let printed = reader.map_err(broken).and_then(|_| watch(&child, &receiver, limits));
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
        None => Err(unavailable(format!(
            "Helm ended with {status}: {}",
            message.lines().next().unwrap_or_default()
        ))),
    }
}

/// Waits for all that the child prints, for as long as it keeps within the limits.
fn watch(
    child: &Child,
    output: &Receiver<io::Result<Vec<u8>>>,
    limits: Limits,
) -> Result<Vec<u8>, OutsideError> {
    let started = Instant::now();
    let excess = loop {
        match output.recv_timeout(LOOK_EVERY) {
            Ok(Ok(printed)) if printed.len() as u64 <= MAX_FILE_BYTES => return Ok(printed),
            Ok(Ok(_)) => {
                break format!("printed more than the limit of {} MiB", MAX_FILE_BYTES >> 20);
            }
            Ok(Err(error)) => return Err(broken(error)),
            Err(_) if started.elapsed() > limits.time => {
                break format!("ran past the limit of {} s", limits.time.as_secs_f64());
            }
            Err(_) if resident_bytes(child) > Some(limits.memory) => {
                break format!("needed more than the limit of {} MiB", limits.memory >> 20);
            }
            Err(_) => {}
        }
    };
    Err(unavailable(format!("Helm {excess}")))
}

/// No `rlimit` holds a Go program: it reserves addresses first, and mapping over those is not counted.
fn resident_bytes(child: &Child) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

fn broken(error: io::Error) -> OutsideError {
    unavailable(format!("helm cannot be run: {error}"))
}
