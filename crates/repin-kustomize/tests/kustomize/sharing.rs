//! What builds share, what they note, and what they do without.

use std::sync::{Arc, Mutex};

use repin_kustomize::*;
use repin_source::{File, Memory, Reads, Splice, Tree, TreeName};
use repin_yaml::{Mode, Node, parse_one};

use crate::judge::{build, files, path, tree};

const OVERLAYS: &str = "
== base/kustomization.yaml
resources: [a.yaml]
namePrefix: x-
== base/a.yaml
{kind: A, metadata: {name: a}}
== one/kustomization.yaml
resources: [../base, b.yaml]
== one/b.yaml
{kind: B, metadata: {name: b}}
== two/kustomization.yaml
resources: [../base]";

fn yaml(text: &str) -> Node {
    parse_one(&text.into()).unwrap()
}

fn is_shared(a: &Build, b: &Build) -> bool {
    let name =
        |build: &Build| build.objects[0].node.text_at(&["metadata", "name"]).unwrap().as_ptr();
    name(a) == name(b)
}

#[test]
fn a_base_is_built_once_and_again_only_when_an_edit_touches_it() {
    let kustomize = Kustomize::new(tree(&files(OVERLAYS)), Arc::default(), Options::default());
    let (one, two) = (kustomize.build(&path("one")), kustomize.build(&path("two")));
    assert!(is_shared(&one, &two));
    assert_eq!(two.folders, [path("base"), path("two")]);
    assert!(two.reads.has_file(&path("base/a.yaml")) && !two.reads.has_file(&path("one/b.yaml")));
    for (file, keeps_base) in [("one/b.yaml", true), ("base/a.yaml", false)] {
        let (edited, _) = kustomize
            .tree()
            .edited(&[Splice { path: path(file), range: 8..8, text: "Z".into() }])
            .unwrap();
        let after = kustomize
            .after(edited.clone(), &Reads::touched_by(&edited.edits()))
            .build(&path("one"));
        assert_eq!(is_shared(&one, &after), keeps_base);
        assert!(after.objects.iter().any(|object| object.id.kind.ends_with('Z')));
    }
}

#[test]
fn a_shared_base_is_still_refused_where_it_makes_a_cycle() {
    let files = files(
        "== a/kustomization.yaml\nresources: []\n== b/kustomization.yaml\nresources: [../a]\n== c/kustomization.yaml\nresources: [../b]\n== a/inner/kustomization.yaml\nresources: [../../b]",
    );
    let kustomize = Kustomize::new(tree(&files), Arc::default(), Options::default());
    assert_eq!(kustomize.build(&path("c")).error, None);
    assert!(kustomize.build(&path("a/inner")).error.unwrap().message.contains("holds it"));
}

#[test]
fn a_missing_path_is_told_from_other_errors_and_is_watched() {
    let build = build(
        &files(
            "== kustomization.yaml\nresources: [base]\n== base/kustomization.yaml\nresources: [pods.yaml]\n== base/pod.yaml",
        ),
        ".",
    );
    let error = build.error.unwrap();
    assert_eq!(error.to_string(), "base/kustomization.yaml:1: base/pods.yaml does not exist");
    assert_eq!(error.help.as_deref(), Some("change the name to `pod.yaml`"));
    assert_eq!(error.related[0].0.to_string(), "kustomization.yaml:1");
    assert_eq!(build.missing, Some(path("base/pods.yaml")));
    let mut created = Reads::default();
    created.add_folder(&path("base"));
    assert!(build.reads.meets(&created));
}

#[test]
fn a_gap_stops_nothing_and_excuses_what_lacks_an_object() {
    let needy = "
replicas: [{name: far, count: 1}]
patches: [{patch: '{kind: Far, metadata: {name: far}}'}]
replacements: [{source: {kind: Far}, targets: [{select: {kind: A}}]}]
components: [c]
== c/kustomization.yaml
{kind: Component, configMapGenerator: [{name: far, behavior: merge}]}
== a.yaml
{kind: A, metadata: {name: a}}";
    let with = |entries| build(&files(&format!("== kustomization.yaml\n{entries}{needy}")), ".");
    assert!(with("resources: [a.yaml]").error.is_some());
    for (entries, kind, name) in [
        (
            "resources: [a.yaml, 'https://me:secret@h.example/o/r//d?ref=v1']",
            GapKind::RemoteBase,
            "h.example/o/r//d",
        ),
        ("resources: [a.yaml, 'https://h.example/o/r/b.yaml']", GapKind::RemoteFile, "b.yaml"),
        (
            "resources: [a.yaml]\ngenerators: ['{apiVersion: viaduct.ai/v1, kind: ksops, metadata: {name: k}}']",
            GapKind::Plugin,
            "ksops",
        ),
    ] {
        let build = with(entries);
        assert_eq!(
            (build.error, build.objects.len(), build.gaps.len(), build.gaps[0].kind),
            (None, 2, 1, kind)
        );
        assert!(
            build.gaps[0].name.contains(name)
                && !build.gaps[0].diagnostic.message.contains("secret")
        );
    }
}

/// Serves one repository, and keeps the jobs that it is given for Helm.
#[derive(Default)]
struct Recorder(Mutex<Vec<HelmJob>>);

impl Outside for Recorder {
    fn git(&self, url: &str, reference: Option<&str>) -> Result<Tree, OutsideError> {
        assert_eq!((url, reference), ("https://github.com/o/r", Some("v1")));
        Ok(Tree::new(TreeName::other("r"), files(OVERLAYS).into_iter().collect::<Memory>()))
    }

    fn file(&self, url: &str) -> Result<Arc<File>, OutsideError> {
        Offline.file(url)
    }

    fn chart(
        &self,
        repository: &str,
        name: &str,
        version: Option<&str>,
    ) -> Result<Tree, OutsideError> {
        Offline.chart(repository, name, version)
    }

    fn helm_template(&self, job: &HelmJob) -> Result<Arc<File>, OutsideError> {
        self.0.lock().unwrap().push(job.clone());
        Ok(File::detached("chart", "{kind: A, metadata: {name: a}}"))
    }
}

fn recorded(text: &str) -> (Kustomize, Arc<Recorder>) {
    let recorder = Arc::new(Recorder::default());
    let options = Options { outside: recorder.clone(), enable_helm: true, ..Options::default() };
    (Kustomize::new(tree(&files(text)), Arc::default(), options), recorder)
}

#[test]
fn a_remote_base_is_built_and_its_files_are_not_ours() {
    let build = recorded("== two/kustomization.yaml\nresources: ['github.com/o/r/two?ref=v1']")
        .0
        .build(&path("two"));
    assert_eq!(print(&build.objects).unwrap(), "kind: A\nmetadata:\n  name: x-a\n");
    assert_eq!((build.folders, build.reads.files().count()), (vec![path("two")], 1));
}

#[test]
fn a_chart_is_rendered_once_for_each_namespace_and_its_values_keep_their_origins() {
    let (kustomize, recorder) = recorded(
        "== base/kustomization.yaml\nhelmCharts: [{name: c, valuesInline: {image: {tag: v2}}}]
== base/charts/c/values.yaml\nimage: {name: app, tag: v1}
== one/kustomization.yaml\n{resources: [../base], namespace: one}
== two/kustomization.yaml\n{resources: [../base], namespace: two}",
    );
    let builds = ["one", "two", "one"].map(|folder| kustomize.build(&path(folder)));
    let namespaces: Vec<_> =
        recorder.0.lock().unwrap().iter().map(|job| job.namespace.clone().unwrap()).collect();
    assert_eq!(namespaces, ["one", "two"]);
    let chart = builds[2].objects[0].chart.as_ref().unwrap();
    let places = |key| {
        chart
            .values
            .text_at(&["image", key])
            .unwrap()
            .history()
            .map(|text| text.span().unwrap().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(places("tag"), ["base/kustomization.yaml:1", "base/charts/c/values.yaml:1"]);
    assert_eq!(places("name"), ["base/charts/c/values.yaml:1"]);
    assert!(builds[2].reads.has_file(&path("base/charts/c/values.yaml")));
}

#[test]
fn a_kustomization_in_memory_stands_in_for_the_file() {
    let kustomize = Kustomize::new(tree(&files(OVERLAYS)), Arc::default(), Options::default());
    let build = kustomize.build_with(
        &path("."),
        &yaml("{resources: [one/b.yaml], namespace: n1}"),
        Mode::Go,
    );
    let build = transform(build.objects, &yaml("nameSuffix: -s"), Mode::Go);
    assert_eq!(build.objects[0].id.to_string(), "B/n1/b-s");
}

#[test]
fn only_local_paths_are_named() {
    let file = yaml(
        "{Resources: [../a, github.com/o/r, 'https://h.example/a.yaml'], components: [c], secretGenerator: [{envs: [e], files: [k=f]}]}",
    );
    let named: Vec<_> = named_paths(&path("top"), &file)
        .into_iter()
        .map(|named| (named.path.to_string(), named.role))
        .collect();
    let expected = [
        ("a", Role::Resource),
        ("top/c", Role::Component),
        ("top/e", Role::EnvFile),
        ("top/f", Role::GeneratorFile),
    ];
    assert_eq!(named, expected.map(|(path, role)| (path.to_owned(), role)));
}

#[test]
fn a_selector_with_expressions_needs_all_of_them() {
    let selector =
        yaml("{matchLabels: {a: b}, matchExpressions: [{key: c, operator: NotIn, values: [d]}]}");
    let selector = LabelSelector::from_node(&selector).unwrap();
    assert_eq!(
        ["{a: b}", "{a: b, c: d}", "{c: e}"].map(|labels| selector.matches(Some(&yaml(labels)))),
        [true, false, false]
    );
    assert!(LabelSelector::from_node(&yaml("matchExpressions: [{key: c, operator: In}]")).is_err());
    assert!(LabelSelector::parse(&"a in (b".into()).is_err());
}
