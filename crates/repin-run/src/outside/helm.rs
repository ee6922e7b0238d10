//! `helm template` on a copy of a chart, with no cluster, network or plugin.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};

use repin_kustomize::{HelmJob, HelmParameter, OutsideError};
use repin_source::File;
use serde_json::Value;

use super::cache::{Cache, Key};
use super::process::{Limits, run};
use super::{Once, unavailable};

/// The first byte of a cache entry says what follows: Helm's output, or its complaint.
const PRINTED: u8 = b'+';
const FAILED: u8 = b'-';

pub struct Helm {
    pub program: PathBuf,
    /// Changes when the program does, and costs no run of it.
    identity: String,
    pub cache: Cache,
    pub limits: Limits,
    outputs: Once<String, Arc<File>>,
}

impl Helm {
    pub fn find(name: Option<&Path>, cache: Cache, limits: Limits) -> Result<Self, OutsideError> {
        let name = match name {
            None => format!("helm{}", env::consts::EXE_SUFFIX).into(),
            Some(name) if name.components().count() == 1 => name.to_owned(),
            Some(path) => std::path::absolute(path).map_err(unavailable)?,
        };
        // A relative entry of PATH could lead into the repository.
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
        let mut programs = folders.map(|folder| folder.join(&name));
        let found = programs.find_map(|program| {
            Some((fs::metadata(&program).ok().filter(fs::Metadata::is_file)?, program))
        });
        let (data, program) =
            found.ok_or_else(|| unavailable(format!("`{}` is not on the PATH", name.display())))?;
        let identity = format!(
            "{:?} {} {:?}",
            fs::canonicalize(&program).ok(),
            data.len(),
            data.modified().ok()
        );
        Ok(Self { program, identity, cache, limits, outputs: Once::default() })
    }

    /// Helm with nothing of the user's, working in `home`.
    pub fn sealed(&self, home: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command
            .current_dir(home)
            .env_clear()
            .env("HOME", home)
            .env("TMPDIR", home)
            .env("HELM_NO_PLUGINS", "1");
        // A version manager's `helm` is a script that looks for the real one.
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    pub fn template(&self, job: &HelmJob) -> Result<Arc<File>, OutsideError> {
        let (chart, mut files) = match job.tree.read(&job.chart) {
            Ok(packed) => ("chart.tgz", vec![("chart.tgz".to_owned(), packed)]),
            Err(_) => {
                let files = job.files(|_| true).map_err(unavailable)?.into_iter();
                ("chart", files.map(|(path, file)| (format!("chart/{path}"), file)).collect())
            }
        };
        files.sort_by(|a, b| a.0.cmp(&b.0));
        let arguments =
            arguments(job, chart, files.iter().any(|(path, file)| may_load_schemas(path, file)));
        let values =
            job.values.iter().enumerate().map(|(index, values)| (values_file(index), &values[..]));
        let contents: Vec<_> =
            files.iter().map(|(path, file)| (path.clone(), file.bytes())).chain(values).collect();
        let mut key = Key::default();
        key.add(&self.identity).add(arguments.len().to_string());
        arguments.iter().for_each(|argument| _ = key.add(argument));
        contents.iter().for_each(|(path, bytes)| _ = key.add(path).add(bytes));
        let key = key.finish();
        self.outputs.get(key.clone(), || {
            let entry = match self.cache.get(&key) {
                Some(entry) => entry,
                None => {
                    self.run(&arguments, &contents).inspect(|entry| self.cache.put(&key, entry))?
                }
            };
            match entry.split_first() {
                Some((&PRINTED, printed)) => Ok(File::detached("Helm's output", printed)),
                _ => Err(OutsideError::Failed(
                    String::from_utf8_lossy(entry.get(1..).unwrap_or_default()).into(),
                )),
            }
        })
    }

    fn run(
        &self,
        arguments: &[String],
        contents: &[(String, &[u8])],
    ) -> Result<Vec<u8>, OutsideError> {
        let copy = || -> io::Result<_> {
            let home = private_folder()?;
            for (path, bytes) in contents {
                let path = home.path().join(path);
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(path, bytes)?;
            }
            Ok(home)
        };
        let home = copy()
            .map_err(|error| unavailable(format!("it cannot be copied for Helm: {error}")))?;
        match run(self.sealed(home.path()).args(arguments), self.limits)? {
            Ok(printed) => Ok([&[PRINTED], &printed[..]].concat()),
            Err(message) if message.starts_with("unknown flag") => {
                Err(unavailable(format!("this Helm is too old: {message}")))
            }
            Err(message) => {
                let lines = message
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty() && !line.starts_with("Use --debug"));
                Ok([&[FAILED], lines.collect::<Vec<_>>().join(" ").as_bytes()].concat())
            }
        }
    }
}

/// Values can hold secrets.
pub fn private_folder() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("repin-helm-").tempdir()
}

fn values_file(index: usize) -> String {
    format!("values-{index}.yaml")
}

/// Each value is joined to its flag, and the names follow `--`, so that none can pass for a flag.
fn arguments(job: &HelmJob, chart: &str, may_load_schemas: bool) -> Vec<String> {
    let mut arguments = vec!["template".to_owned()];
    let valued = [
        ("name-template", &job.name_template),
        ("namespace", &job.namespace),
        ("kube-version", &job.kube_version),
    ];
    arguments.extend(
        valued.iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))),
    );
    arguments.extend(job.api_versions.iter().map(|version| format!("--api-versions={version}")));
    arguments.extend((0..job.values.len()).map(|index| format!("--values={}", values_file(index))));
    arguments.extend(job.parameters.iter().map(|parameter| match parameter {
        HelmParameter::Set(assignment) => format!("--set={assignment}"),
        HelmParameter::SetString(assignment) => format!("--set-string={assignment}"),
    }));
    let switches = [
        ("--include-crds", job.include_crds),
        ("--skip-tests", job.skip_tests),
        ("--no-hooks", job.skip_hooks),
        ("--skip-schema-validation", job.skip_schema_validation || may_load_schemas),
        ("--", true),
    ];
    arguments
        .extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| (*flag).to_owned()));
    arguments.extend(job.release_name.clone());
    arguments.push(format!("./{chart}"));
    arguments
}

/// Whether checking values against this file could make Helm fetch an address or read another file.
/// What a packed chart holds cannot be seen.
fn may_load_schemas(path: &str, file: &File) -> bool {
    if path.ends_with("values.schema.json") {
        return serde_json::from_str(file.text()).map_or(true, |schema| points_out(&schema));
    }
    path.ends_with(".tgz")
}

fn points_out(schema: &Value) -> bool {
    let is_built_in = |url: &str| {
        let draft = url
            .trim_end_matches('#')
            .split_once("://json-schema.org/")
            .filter(|(scheme, _)| matches!(*scheme, "http" | "https"));
        let drafts = [
            "schema",
            "draft-04/schema",
            "draft-06/schema",
            "draft-07/schema",
            "draft/2019-09/schema",
            "draft/2020-12/schema",
        ];
        draft.is_some_and(|(_, draft)| drafts.contains(&draft))
    };
    match schema {
        Value::Array(items) => items.iter().any(points_out),
        Value::Object(entries) => entries.iter().any(|(key, value)| match (key.as_str(), value) {
            ("$schema", Value::String(url)) => !is_built_in(url),
            ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(url)) => !url.starts_with('#'),
            _ => points_out(value),
        }),
        _ => false,
    }
}
