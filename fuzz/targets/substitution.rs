//! A variable's value, then a text with `${…}`, through a Flux Kustomization's `postBuild`.
#![no_main]

use repin_fuzz::{allow_caught_panics, assert_all_origins, survey};
use repin_source::Tree;
use repin_yaml::{Node, to_json};

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |input: &str| {
    let Some((value, text)) = input.split_once('\n') else { return };
    let [Ok(value), Ok(text)] = [value, text].map(|text| to_json(&Node::string(text))) else { return };
    let sync = format!(
        "{{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: a, namespace: a}},
          spec: {{path: app, sourceRef: {{kind: GitRepository, name: a}},
                  postBuild: {{substitute: {{v: {value}, empty: '', tag: '1.10'}}}}}}}}"
    );
    let object =
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{a: {text}}}}}");
    let tree = Tree::in_memory([("cluster/sync.yaml", sync), ("app/object.yaml", object)]);
    for deployment in &survey(tree).expect("there is no configuration").fleet.deployments {
        deployment.render.objects.iter().for_each(|object| assert_all_origins(&object.node));
    }
});
