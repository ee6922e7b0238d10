//! `serve`: `update --push` again and again, with webhooks and the page.

use std::path::{Path, absolute};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use repin_git::Credentials;
use repin_run::deliver::Shipping;
use repin_run::watch::{Board, Loop, Report, Settings, Task, terminated};
use repin_run::{RunError, Workspace};
use repin_serve::log::Encoding;
use repin_serve::{Site, listen};
use repin_source::{RemoteUrl, Scheme, TreePath};
use tokio::net::TcpListener;
use tracing::Level;

use super::delivery::ShippingArgs;
use crate::Status;
use crate::context::{Context, Format};
use crate::error::{Error, Result};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Serve {
    /// The Git repository [default: this checkout's remote; the checkout is never touched]
    url: Option<String>,
    /// The branch to update [default: this checkout's; with a URL, the remote's default]
    #[arg(long, visible_alias = "base", value_name = "NAME")]
    branch: Option<String>,
    /// How often to ask the registries and the remote
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = interval)]
    interval: Duration,
    /// Changes with less than this between them become one commit
    #[arg(long, value_name = "DURATION", default_value = "10ms", value_parser = repin_gosyntax::parse_age)]
    settle: Duration,
    /// Where to serve the page, probes, metrics and webhooks; :PORT is every interface
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Serve no page, as where webhooks come from the internet
    #[arg(long)]
    no_page: bool,
    /// Show and log what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// The least severe events to log: debug, info, warn or error
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// text or json [default: that of -o]
    #[arg(long, value_name = "ENCODING")]
    log_encoding: Option<Encoding>,
    /// Push to the branch; this is the default
    #[arg(long, help_heading = "Delivery")]
    push: bool,
    /// Push to a branch of repin's own, and open or update a pull request
    #[arg(long, help_heading = "Delivery")]
    pr: bool,
    #[command(flatten, next_help_heading = "Delivery")]
    shipping: ShippingArgs,
}

fn interval(text: &str) -> std::result::Result<Duration, String> {
    let interval = repin_gosyntax::parse_age(text).map_err(|error| error.to_string())?;
    (interval >= SHORTEST_INTERVAL).then_some(interval).ok_or("the shortest is 100ms".into())
}

/// The one repository.
struct Served {
    context: &'static Context,
    settings: Settings,
    board: Board,
}

impl Task for Served {
    fn settings(&mut self) -> std::result::Result<Settings, String> {
        self.read_again().map_err(|error| error.to_string())
    }

    fn report(&mut self, _: &Report) {}

    fn published(&mut self) {
        self.board.set_ready(true);
    }
}

impl Served {
    /// The snapshot and the other checkouts may have changed since the last pass.
    fn read_again(&self) -> Result<Settings> {
        let (options, snapshot) = (self.context.whole_options()?, self.context.snapshot()?);
        Ok(Settings { options, snapshot: snapshot.map(Arc::new), ..self.settings.clone() })
    }
}

impl Serve {
    pub fn run(self, context: &'static Context) -> Result {
        let of_output = match context.format(&[])? {
            Format::Json => Encoding::Json,
            _ => Encoding::Text,
        };
        let level = if context.quiet { self.log_level.min(Level::WARN) } else { self.log_level };
        let (runtime, secret) = (context.runtime()?, repin_serve::secret());
        let lp = Loop::new(Arc::new(context.registries()), runtime.clone());
        let settings = Settings {
            // Only a webhook makes the time to a commit matter.
            keeps_render: secret.is_some(),
            ..self.settings(context, self.shipping.read(context, self.pr)?)?
        };
        let served = Served { context, settings, board: lp.board.clone() };
        let name = served.read_again()?.url.to_string();

        repin_serve::log::start(self.log_encoding.unwrap_or(of_output), level);
        runtime.block_on(async {
            let (stop, listener) = (terminated()?, bind("--listen", &self.listen).await?);
            let webhooks = if secret.is_some() { "on" } else { "off: no REPIN_WEBHOOK_SECRET" };
            tracing::info!(name, webhooks, "listening on http://{}", listener.local_addr()?);
            let site = Site { lp: lp.clone(), page: !self.no_page, secret, metrics: None };
            tokio::spawn(listen(listener, site));
            let _worker = lp.spawn(&name, served);
            stop.await;
            let stop_at_once = terminated()?;
            tracing::info!("stopping");
            tokio::select! {
                () = lp.stop() => {}
                () = stop_at_once => {}
            }
            Ok(Status::Done)
        })
    }

    fn settings(&self, context: &Context, shipping: Shipping) -> Result<Settings> {
        let (url, branch, root, credentials) = match &self.url {
            Some(url) => (
                from(Path::new("."), parse(url)?)?,
                self.branch.clone(),
                TreePath::root(),
                Credentials::default(),
            ),
            None => remote_of(&context.workspace()?, self.branch.as_ref())?,
        };
        branch.as_deref().map(repin_git::check_name).transpose().map_err(RunError::Git)?;
        let cache = repin_git::user_cache().ok_or_else(|| {
            Error::new("there is no folder to keep the clone in", "set XDG_CACHE_HOME or HOME")
        })?;
        let reads_more = context.remote || context.tags.is_some() || !context.with.is_empty();
        Ok(Settings {
            branch,
            root,
            credentials,
            dry_run: self.dry_run,
            interval: self.interval,
            settle: self.settle,
            version: (!reads_more).then_some(0),
            ..Settings::new(url, cache, shipping)
        })
    }
}

/// As in Go, `:PORT` is every interface.
pub async fn bind(flag: &str, address: &str) -> Result<TcpListener> {
    let host = if address.starts_with(':') { "0.0.0.0" } else { "" };
    TcpListener::bind(format!("{host}{address}")).await.map_err(|error| {
        Error::new(
            format!("cannot listen on {address}: {error}"),
            format!("give another address, such as {flag} 127.0.0.1:8081"),
        )
    })
}

fn parse(url: &str) -> Result<RemoteUrl> {
    RemoteUrl::parse(url).map_err(|error| Error::new(error, "give the URL as for `git clone`"))
}

/// A relative path becomes a whole one, since it names the repository in logs and on the page.
fn from(folder: &Path, url: RemoteUrl) -> Result<RemoteUrl> {
    if url.scheme() != Scheme::Local || url.without_password().starts_with("file://") {
        return Ok(url);
    }
    parse(&absolute(folder.join(url.without_password()))?.to_string_lossy())
}

/// The URL and the branch that a checkout pushes to, its root there, and its own way to get in.
fn remote_of(
    checkout: &Workspace,
    branch: Option<&String>,
) -> Result<(RemoteUrl, Option<String>, TreePath, Credentials)> {
    let help = "give the repository's URL or folder: repin serve URL";
    let git = checkout.git().map_err(|error| Error::new(error, help))?;
    let local = branch.or(checkout.head.branch.as_ref());
    let upstream = git.upstream(local.map_or("HEAD", |name| name)).map_err(RunError::Git)?;
    let found = upstream.and_then(|to| Some((to.remote.url()?.clone(), to)));
    let (url, to) = found.ok_or_else(|| Error::new("this checkout has no remote", help))?;
    let settings = git.own_settings(&to.remote).map_err(RunError::Git)?;
    let branch = branch.cloned().or(local.map(|_| to.branch));
    Ok((
        from(git.top(), url)?,
        branch,
        git.root(),
        Credentials { settings, ..Credentials::default() },
    ))
}
