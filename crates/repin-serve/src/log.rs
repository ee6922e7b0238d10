//! Logs on standard error, one line for each event: as text, or as JSON with Flux's keys.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Text,
    Json,
}

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "text" | "console" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("the encodings are text (or console) and json"),
        }
    }
}

/// Libraries log only their warnings, whatever the level: their details may hold credentials.
pub fn start(encoding: Encoding, level: Level) {
    let targets = Targets::new().with_default(level.min(Level::WARN)).with_target("repin", level);
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false);
    let lines = lines.with_writer(std::io::stderr).event_format(encoding);
    _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
}

impl<S, N> FormatEvent<S, N> for Encoding
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields(mut fields) = fields;
        let message = fields.remove("message").unwrap_or_else(|| "".into());
        let time = format!("{:.3}", Timestamp::now());
        let level = event.metadata().level().as_str().to_lowercase();
        if *self == Self::Json {
            let own = [("ts", time.into()), ("level", level.into()), ("msg", message)];
            fields.extend(own.map(|(key, value)| (key.to_owned(), value)));
            return writeln!(out, "{}", Value::Object(fields));
        }
        let message = message.as_str().unwrap_or_default().replace(char::is_control, " ");
        write!(out, "{time} {level:5} {message}")?;
        fields.iter().try_for_each(|(key, value)| write!(out, " {key}={value}"))?;
        writeln!(out)
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }
}
