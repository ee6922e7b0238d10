//! The options that all commands share, and what they open.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clap::{Args, ColorChoice, ValueEnum};
use repin_net::{Mirror, Registries};
use repin_plan::{Options, Survey};
use repin_policy::Snapshot;
use repin_run::outside::{Host, Reach};
use repin_run::{Online, Scanner, Workspace};
use repin_source::{File, MAX_FILE_BYTES, TreePath};
use tokio::runtime::{Handle, Runtime};

use crate::error::{Error, Result};
use crate::output::progress;

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Context {
    /// The repository's root [default: the nearest folder upward with repin.yaml or .git]
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub root: Option<PathBuf>,
    /// Only these deployments: a name, NAMESPACE/NAME, a folder or CLUSTER:NAME; globs work
    #[arg(long = "in", value_name = "D", global = true)]
    pub within: Vec<String>,
    /// Another checkout to read, such as the one that holds the policies
    #[arg(long, value_name = "DIR[@REV]", global = true)]
    pub with: Vec<String>,
    /// Answer from a snapshot that `repin scan` printed, with no network
    #[arg(long, value_name = "FILE", global = true)]
    pub tags: Option<PathBuf>,
    /// Ask URL in place of HOST, or of every registry
    #[arg(
        long,
        value_name = "[HOST=]URL",
        env = "REPIN_MIRROR",
        hide_env_values = true,
        value_delimiter = ',',
        global = true
    )]
    pub mirror: Vec<Mirror>,
    /// Fetch remote bases, sources and charts
    #[arg(long, global = true)]
    pub remote: bool,
    /// Never let an automation use a policy of another namespace
    #[arg(long, value_name = "BOOL", global = true, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(default_value = "false", hide_default_value = true, hide_possible_values = true)]
    pub no_cross_namespace_refs: bool,
    /// The format: text or json; also sarif and github for `check`, markdown for `plan`, html for `images`
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = Format::parse, global = true)]
    output: Format,
    #[arg(
        long,
        value_name = "WHEN",
        default_value = "auto",
        global = true,
        help = "When to use colour"
    )]
    color: ColorChoice,
    /// Show no progress and no notes
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Exit with 0 despite findings
    #[arg(long, global = true)]
    pub exit_zero: bool,
    #[arg(skip)]
    runtime: OnceLock<Runtime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
    Github,
    Markdown,
    Html,
}

impl Format {
    fn parse(text: &str) -> std::result::Result<Self, String> {
        Self::from_str(text, true).map_err(|_| {
            let hint = if text.contains(['.', '/']) {
                format!("; for a file, add `> {text}`")
            } else {
                String::new()
            };
            format!("the formats are text, json, sarif, github, markdown and html{hint}")
        })
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Context {
    pub fn apply_color(&self) {
        match self.color {
            ColorChoice::Auto => {}
            ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
            ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        }
    }

    /// The format that was asked for: text, JSON, or one of `more`.
    pub fn format(&self, more: &[Format]) -> Result<Format> {
        let all = [&[Format::Text, Format::Json], more].concat();
        if all.contains(&self.output) {
            return Ok(self.output);
        }
        let names: Vec<String> = all.into_iter().map(Format::name).collect();
        Err(Error::new(
            format!("this command has no `-o {}`", self.output.name()),
            format!("use one of: {}", names.join(", ")),
        ))
    }

    pub fn workspace(&self) -> Result<Workspace> {
        if let Some(root) = &self.root {
            return Ok(Workspace::open(root)?);
        }
        let here = std::env::current_dir()?;
        Ok(Workspace::open(Workspace::root_above(&here).unwrap_or(&here))?)
    }

    /// What to survey, with `paths` as the user typed them.
    pub fn options(&self, workspace: &Workspace, paths: &[PathBuf]) -> Result<Options> {
        let paths = paths.iter().map(|path| self.locate(workspace, path)).collect::<Result<_>>()?;
        Ok(Options { paths, ..self.whole_options()? })
    }

    pub fn whole_options(&self) -> Result<Options> {
        Ok(Options {
            with: self
                .with
                .iter()
                .map(|written| Workspace::other(written))
                .collect::<std::result::Result<_, _>>()?,
            outside: Arc::new(Host::new(Reach { remote: self.remote, ..Reach::default() })),
            within: self.within.clone(),
            no_cross_namespace_refs: self.no_cross_namespace_refs,
            ..Options::default()
        })
    }

    /// Surveys the work tree. It lives until the program ends, which is quicker than taking it apart.
    pub fn survey(&self, workspace: &Workspace, paths: &[PathBuf]) -> Result<&'static Survey> {
        Ok(Box::leak(Box::new(workspace.survey(None, self.options(workspace, paths)?)?)))
    }

    /// A path from the current folder, or from the root: as with Git, `-C` moves there first.
    pub fn locate(&self, workspace: &Workspace, path: &Path) -> Result<TreePath> {
        let mut places = [path.to_owned(), workspace.root().join(path)];
        if self.root.is_some() {
            places.reverse();
        }
        let inside = |place: &PathBuf| {
            TreePath::new(place.canonicalize().ok()?.strip_prefix(workspace.root()).ok()?.to_str()?)
        };
        places.iter().find_map(inside).ok_or_else(|| {
            Error::new(
                format!("there is no {} in {}", path.display(), workspace.root().display()),
                "name a file or folder of the repository, or give its root with -C",
            )
        })
    }

    /// That of `--tags`.
    pub fn snapshot(&self) -> Result<Option<Snapshot>> {
        if let Some(path) = &self.tags {
            let unread = |error| {
                Error::new(
                    format!("cannot read {}: {error}", path.display()),
                    "`repin scan > FILE` writes a snapshot",
                )
            };
            let mut bytes = Vec::new();
            let opened = std::fs::File::open(path).map_err(unread)?;
            if opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unread)? as u64
                > MAX_FILE_BYTES
            {
                let limit = format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
                return Err(unread(std::io::Error::other(limit)));
            }
            let file = File::detached(&path.to_string_lossy(), bytes);
            return Ok(Some(Snapshot::parse(&file)?));
        }
        Ok(None)
    }

    pub fn registries(&self) -> Registries {
        Registries::new(repin_net::Options { mirrors: self.mirror.clone(), ..Default::default() })
    }

    pub fn scanner(&self) -> Result<Box<dyn Scanner>> {
        if let Some(snapshot) = self.snapshot()? {
            return Ok(Box::new(snapshot));
        }
        Ok(Box::new(Online {
            registries: self.registries(),
            runtime: self.runtime()?,
            progress: Box::new(progress::of_scan(self.quiet)),
        }))
    }

    /// For the network. It is started by the first command that needs it.
    pub fn runtime(&self) -> Result<Handle> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime.handle().clone());
        }
        let started =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(self.runtime.get_or_init(|| started).handle().clone())
    }
}
