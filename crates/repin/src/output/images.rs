//! The table of images by deployment, and the gaps in it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use repin_plan::{Gap, Inventory, Newer, Running, counted, listed};
use repin_policy::Reference;

use super::{DOUBTFUL, FAINT, STRONG, clean, diagnostic};

/// More lines of deployments for one tag than this are only counted; JSON has them all.
const MAX_LINES: usize = 6;
/// A longer cell pushes its own line out, and not the whole column.
const MAX_WIDTH: usize = 72;

pub fn write(
    inventory: &Inventory,
    outdated: bool,
    quiet: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut images = BTreeMap::<&str, BTreeMap<String, Vec<&Running>>>::new();
    for running in &inventory.images {
        let reference = Reference::split(&running.image);
        images
            .entry(reference.name)
            .or_default()
            .entry(version(reference))
            .or_default()
            .push(running);
    }
    let mut rows = vec![["IMAGE", "TAG", "NEWER", "DEPLOYMENT", "SET IN"].map(String::from)];
    for (name, versions) in &images {
        let mut name = (*name).to_owned();
        for (version, all) in versions {
            let (mut version, mut newer) = (version.clone(), newer(all[0].newer.as_ref()));
            for (deployments, origin) in lines(all) {
                let [name, version, newer] =
                    [&mut name, &mut version, &mut newer].map(std::mem::take);
                rows.push([name, version, newer, deployments, origin].map(clean));
            }
        }
    }
    if !images.is_empty() {
        table(&rows, if outdated { &[0, 1, 2, 3, 4] } else { &[0, 1, 3, 4] }, out)?;
    }
    if !quiet {
        gaps(&inventory.gaps, out)?;
    }
    diagnostic::findings(&inventory.findings, quiet, out)?;

    if inventory.deployments.is_empty() {
        return writeln!(
            out,
            "No deployments found: there is no kustomization, Flux Kustomization or Argo CD \
             Application."
        );
    }
    write!(
        out,
        "{} in {}",
        counted(images.len(), "image"),
        counted(inventory.deployments.len(), "deployment")
    )?;
    if outdated {
        let is_behind = |running: &&Running| {
            running.newer.as_ref().is_some_and(|newer| *newer != Newer::default())
        };
        let behind = images.values().filter(|versions| versions.values().flatten().any(is_behind));
        write!(out, ", {} with a newer tag", behind.count())?;
        if !inventory.findings.is_empty() {
            write!(out, "; {} failed", counted(inventory.findings.len(), "scan"))?;
        }
    }
    let incomplete: BTreeSet<_> = inventory.gaps.iter().map(|gap| &gap.deployment).collect();
    if !incomplete.is_empty() {
        write!(out, "; {} could not be rendered whole", counted(incomplete.len(), "deployment"))?;
    }
    writeln!(out, ".")
}

/// The tag, with the start of the digest.
fn version(reference: Reference<'_>) -> String {
    let digest = reference
        .digest
        .map(|digest| format!("@{}", &digest[..digest.floor_char_boundary("sha256:".len() + 12)]));
    let version = reference.tag.unwrap_or_default().to_owned() + &digest.unwrap_or_default();
    if version.is_empty() { "(not set)".into() } else { version }
}

fn newer(newer: Option<&Newer>) -> String {
    let Some(Newer { patch, minor, major }) = newer else { return "?".into() };
    let tags: Vec<&str> = [patch, minor, major].into_iter().flatten().map(String::as_str).collect();
    if tags.is_empty() { "-".into() } else { tags.join(", ") }
}

/// For one tag: the deployments that run it, by name, and where they take it from.
fn lines(all: &[&Running]) -> Vec<(String, String)> {
    let mut by_name = BTreeMap::<_, Vec<&Running>>::new();
    for running in all {
        by_name.entry(running.deployment.rsplit(':').next()).or_default().push(running);
    }
    let (mut lines, mut last) = (Vec::new(), String::new());
    for all in by_name.into_values() {
        let origins: BTreeSet<_> =
            all.iter().filter_map(|running| running.origin.as_ref()).collect();
        let mut origin = origins.first().map_or_default(ToString::to_string);
        if origins.len() > 1 {
            origin += &format!(" and {} more", origins.len() - 1);
        }
        let shown = if origin == last { String::new() } else { origin.clone() };
        last = origin;
        let ids = all.iter().map(|running| running.deployment.as_str());
        lines.extend(folded(ids).into_iter().map(|(text, count)| (text, shown.clone(), count)));
    }
    if lines.len() > MAX_LINES {
        let more = lines.drain(MAX_LINES - 1..).map(|(.., count)| count).sum::<usize>();
        lines.push((format!("and {more} more"), String::new(), more));
    }
    lines.into_iter().map(|(text, origin, _)| (text, origin)).collect()
}

/// One text for the deployments of one name in several clusters, with how many they are.
pub fn folded<'a>(ids: impl IntoIterator<Item = &'a str>) -> Vec<(String, usize)> {
    let mut by_name = BTreeMap::<&str, BTreeSet<(&str, &str)>>::new();
    for id in ids {
        let (cluster, name) = id.rsplit_once(':').unwrap_or(("", id));
        by_name
            .entry(name)
            .or_default()
            .insert((id, cluster.rsplit('/').next().unwrap_or(cluster)));
    }
    let texts = by_name.into_iter().map(|(name, all)| {
        let text = match (all.len(), all.first()) {
            (1, Some((id, _))) => (*id).to_owned(),
            (..=3, _) => format!("{name} in {}", listed(all.iter().map(|(_, cluster)| cluster))),
            (count, _) => format!("{name} in {count} clusters"),
        };
        (text, all.len())
    });
    texts.collect()
}

fn table(rows: &[[String; 5]], columns: &[usize], out: &mut dyn Write) -> io::Result<()> {
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).filter(|width| *width <= MAX_WIDTH).max()
    };
    let widths: Vec<_> = columns.iter().map(|&column| width(column).unwrap_or(0)).collect();
    for (index, row) in rows.iter().enumerate() {
        let last = columns.iter().rposition(|&column| !row[column].is_empty()).unwrap_or(0);
        for (at, (&column, &width)) in columns.iter().zip(&widths).enumerate().take(last + 1) {
            let style = match column {
                _ if index == 0 => STRONG,
                4 => FAINT,
                _ => anstyle::Style::new(),
            };
            let (width, end) = if at == last { (0, "\n") } else { (width, "  ") };
            write!(out, "{style}{:width$}{style:#}{end}", row[column])?;
        }
    }
    writeln!(out)
}

/// Each gap once with the deployments that it hits, under the cause that it shares with others.
fn gaps(gaps: &[Gap], out: &mut dyn Write) -> io::Result<()> {
    let mut causes = BTreeMap::<_, BTreeMap<_, Vec<&str>>>::new();
    for gap in gaps {
        let (what, cause) =
            gap.reason.split_at(gap.reason.find(", because ").unwrap_or(gap.reason.len()));
        causes
            .entry(cause)
            .or_default()
            .entry((&gap.origin, what))
            .or_default()
            .push(&gap.deployment);
    }
    for (cause, gaps) in causes {
        writeln!(out, "{DOUBTFUL}Not known{}:{DOUBTFUL:#}", clean(cause))?;
        for ((origin, what), ids) in gaps {
            let deployments = listed(folded(ids).into_iter().map(|(text, _)| text));
            let origin =
                origin.as_ref().map(|origin| format!("  {FAINT}{}{FAINT:#}", clean(origin)));
            writeln!(
                out,
                "  {}: {}{}",
                clean(deployments),
                clean(what),
                origin.unwrap_or_default()
            )?;
        }
        writeln!(out)?;
    }
    Ok(())
}
