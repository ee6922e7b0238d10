//! `helmCharts`: finds the chart, puts its values together, and has Helm render it.

use std::sync::Arc;

use repin_source::{Diagnostic, File, Span, Text, Tree, TreePath, Writer};
use repin_yaml::{Map, Node, Str, decode, emit};
use serde::Deserialize;

use crate::generate::Behavior;
use crate::kustomization::Kustomization;
use crate::objects::Objects;
use crate::resource::Resource;
use crate::run::Run;
use crate::stamp::Stamp;
use crate::{Chart, GapKind, HelmJob, Result, convert, merge, merge_values};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct HelmGlobals {
    pub(crate) chart_home: Str,
    /// Helm runs with a configuration of its own, whatever this says.
    config_home: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct HelmChart {
    name: Str,
    version: Str,
    repo: Str,
    release_name: Str,
    namespace: Str,
    name_template: Str,
    values_file: Str,
    values_inline: Option<Node>,
    values_merge: Str,
    additional_values_files: Vec<Str>,
    #[serde(rename = "includeCRDs")]
    include_crds: bool,
    skip_hooks: bool,
    skip_tests: bool,
    api_versions: Vec<String>,
    kube_version: Str,
    debug: bool,
    devel: bool,
}

/// An entry of `helmChartInflationGenerator`. Kustomize takes the last five fields and does nothing with them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct OldHelmChart {
    chart_name: Str,
    chart_version: Str,
    chart_repo_url: Str,
    chart_home: Str,
    values: Str,
    values_local: Option<Node>,
    values_merge: Str,
    release_name: Str,
    chart_repo_name: Str,
    helm_bin: Str,
    helm_home: Str,
    release_namespace: Str,
    extra_args: Vec<Str>,
}

impl From<&OldHelmChart> for HelmChart {
    fn from(old: &OldHelmChart) -> Self {
        Self {
            name: old.chart_name.clone(),
            version: old.chart_version.clone(),
            repo: old.chart_repo_url.clone(),
            values_file: old.values.clone(),
            values_inline: old.values_local.clone(),
            values_merge: old.values_merge.clone(),
            release_name: old.release_name.clone(),
            ..Self::default()
        }
    }
}

fn given(text: &Text) -> Option<String> {
    (!text.is_empty()).then(|| text.to_string())
}

impl Run<'_> {
    pub(crate) fn add_charts(
        &mut self,
        kustomization: &Kustomization,
        objects: &mut Objects,
    ) -> Result<()> {
        let old = &kustomization.helm_chart_inflation_generator;
        let mut charts = Vec::new();
        for entry in &kustomization.helm_charts {
            charts.push((decode::<HelmChart>(entry, self.scope.mode)?, entry.span()));
        }
        charts.extend(old.iter().map(|old| (old.into(), old.chart_name.span())));
        for (mut chart, at) in charts {
            let home = match &kustomization.helm_globals {
                Some(globals) => Some(&globals.chart_home),
                None => old.iter().map(|old| &old.chart_home).rfind(|home| !home.is_empty()),
            };
            if chart.namespace.is_empty() {
                self.inherits_namespace = true;
                chart.namespace = Str(self.scope.helm_namespace.clone().unwrap_or_default());
            }
            let by = self.builtin("HelmChartInflationGenerator");
            self.add_chart(&chart, home, at.clone(), by.as_ref(), objects)
                .map_err(|error| error.at(at))?;
        }
        Ok(())
    }

    pub(crate) fn add_chart(
        &mut self,
        entry: &HelmChart,
        home: Option<&Str>,
        at: Option<Span>,
        by: Option<&Node>,
        objects: &mut Objects,
    ) -> Result<()> {
        let options = self.options();
        if !options.enable_helm {
            return Err(Diagnostic::new("this needs Helm, which is not enabled")
                .with_help("pass `--enable-helm`"));
        }
        if entry.name.is_empty() {
            return Err(Diagnostic::new("this chart has no `name`"));
        }
        let Some((tree, folder, defaults)) = self.find_chart(entry, home)? else { return Ok(()) };
        let Some((values, merged)) = self.chart_values(entry, &folder, defaults, at.as_ref())?
        else {
            return Ok(());
        };
        let api_versions = if entry.api_versions.is_empty() {
            &options.helm_api_versions
        } else {
            &entry.api_versions
        };
        let job = HelmJob {
            release_name: given(&entry.release_name),
            name_template: given(&entry.name_template),
            namespace: given(&entry.namespace),
            values,
            include_crds: entry.include_crds,
            skip_tests: entry.skip_tests,
            skip_hooks: entry.skip_hooks,
            kube_version: given(&entry.kube_version).or_else(|| options.helm_kube_version.clone()),
            api_versions: api_versions.clone(),
            ..HelmJob::new(tree, folder)
        };
        job.note_reads(&mut self.trail.reads);
        let Some(output) =
            self.or_gap(options.outside.helm_template(&job), GapKind::Chart, &entry.name)?
        else {
            return Ok(());
        };
        let chart =
            Arc::new(Chart { name: entry.name.to_string(), span: at.clone(), values: merged });
        self.trail.charts.push(Arc::clone(&chart));
        for node in self.objects_in(&output)? {
            let mut resource = Resource::new(node, &self.schemas);
            resource.notes_mut().is_from_helm = true;
            resource.chart = Some(Arc::clone(&chart));
            self.absorb(
                resource,
                Behavior::Create,
                &Stamp::new(Writer::Generator, at.clone()),
                by,
                objects,
            )?;
        }
        Ok(())
    }

    /// The chart's tree and folder, and where its own values come from. A chart that is not here is pulled.
    fn find_chart(
        &mut self,
        entry: &HelmChart,
        home: Option<&Str>,
    ) -> Result<Option<(Tree, TreePath, Defaults)>> {
        let mut path = home.filter(|home| !home.is_empty()).map_or("charts".into(), Str::to_string);
        if !entry.version.is_empty() && !entry.repo.is_empty() {
            path += &format!("/{}-{}", entry.name, entry.version);
        }
        let folder = self.scope.locate(&format!("{path}/{}", entry.name).into())?;
        self.note_folder(&folder);
        let (tree, folder, is_local) =
            if entry.repo.is_empty() || self.scope.tree.is_folder(&folder) {
                self.resolve(&folder)
                    .map_err(|error| error.with_help("put the chart there, or give its `repo`"))?;
                (self.scope.tree.clone(), folder, true)
            } else {
                let pulled = self.options().outside.chart(
                    &entry.repo,
                    &entry.name,
                    given(&entry.version).as_deref(),
                );
                let Some(tree) = self.or_gap(pulled, GapKind::Chart, &entry.name)? else {
                    return Ok(None);
                };
                (tree, TreePath::root(), false)
            };
        let file = tree.read(&folder.child("values.yaml")).ok();
        Ok(Some((tree, folder, Defaults { file, is_local })))
    }

    /// The values files for Helm, and all values merged; `None` after noting a gap.
    fn chart_values(
        &mut self,
        entry: &HelmChart,
        folder: &TreePath,
        defaults: Defaults,
        at: Option<&Span>,
    ) -> Result<Option<(Vec<Vec<u8>>, Node)>> {
        let first = match &defaults.file {
            _ if !entry.values_file.is_empty() => self.load(&entry.values_file)?,
            _ if defaults.is_local && *entry.values_merge != "replace" => {
                Some(self.read(&folder.child("values.yaml"))?)
            }
            file => Some(file.clone().unwrap_or_else(|| File::detached("values.yaml", ""))),
        };
        let more = entry
            .additional_values_files
            .iter()
            .map(|path| self.load(path))
            .collect::<Result<Vec<_>>>()?;
        let Some(files) = [first].into_iter().chain(more).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let read = |file: &Arc<File>| {
            self.document(file)
                .map(|node| if node.is_null() { Map::default().into() } else { node })
        };
        let mut layers = files
            .iter()
            .map(|file| Ok((file.bytes().to_vec(), read(file)?)))
            .collect::<Result<Vec<_>>>()?;
        let inline = entry
            .values_inline
            .as_ref()
            .filter(|inline| !inline.entries().is_empty())
            .map(convert::from_1_1);
        let from_file = || convert::quoted(&layers[0].1);
        let combined = match (entry.values_merge.as_str(), inline) {
            ("" | "override", Some(inline)) => {
                Some(merge(&from_file()?, &inline, Writer::Values, at)?)
            }
            ("merge", Some(inline)) => Some(merge(&inline, &from_file()?, Writer::Values, at)?),
            ("" | "override" | "merge" | "replace", inline) => inline,
            (other, _) => {
                return Err(Diagnostic::new(format!("unknown `valuesMerge` `{other}`"))
                    .at(entry.values_merge.span())
                    .with_help("use override, merge or replace"));
            }
        };
        if let Some(combined) = combined {
            layers[0] = (emit(&combined)?.into(), combined);
        }
        let own =
            defaults.file.as_ref().map(read).transpose()?.unwrap_or_else(|| Map::default().into());
        let merged = layers.iter().fold(own, |merged, (_, layer)| merge_values(&merged, layer));
        Ok(Some((layers.into_iter().map(|(bytes, _)| bytes).collect(), merged)))
    }
}

/// A chart's own values.yaml.
struct Defaults {
    file: Option<Arc<File>>,
    is_local: bool,
}
