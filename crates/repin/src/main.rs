//! The `repin` program: arguments and terminal output. The work is done in the other crates.

mod commands;
mod context;
mod error;
mod interrupt;
mod output;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::context::{Context, Format};
use crate::error::Error;

/// Rendering makes many small values on all cores, and the system's allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AFTER_HELP: &str = "\
Examples:
  repin images                     what is deployed where
  repin plan                       what would change, and what each change reaches
  repin update --pr                make those changes as a pull request
  repin promote --from staging --to production

Exit status:
  0  done
  1  done as far as possible, with an error finding (for `check`, a warning too)
  2  could not run";

/// Keep the container images in a GitOps repository up to date, and prove that each edit reaches what is deployed
#[derive(Parser)]
#[command(name = "repin", version, after_help = AFTER_HELP, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

/// How a command that could run has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done,
    Findings,
}

impl Status {
    fn of(has_findings: bool) -> Self {
        if has_findings { Self::Findings } else { Self::Done }
    }
}

fn main() -> ExitCode {
    let Cli { command, context } = Cli::parse();
    let context: &'static Context = Box::leak(Box::new(context));
    context.apply_color();
    // The YAML parser panics on one kind of bad input, which is caught and reported as that.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("libyaml-safer")) {
            report(panic);
        }
    }));
    match command.run(context) {
        Ok(Status::Findings) if !context.exit_zero => ExitCode::from(1),
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            let has_output = matches!(error, Error::Undelivered | Error::Io(_));
            let diagnostic = error.into_diagnostic();
            output::aside(output::diagnostic::error(&diagnostic));
            if !has_output && matches!(context.format(&[]), Ok(Format::Json)) {
                let _ = output::failure(&diagnostic);
            }
            ExitCode::from(2)
        }
    }
}
