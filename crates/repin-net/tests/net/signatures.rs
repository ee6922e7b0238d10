//! What the real cosign signed, in both of its formats.

use std::process::Command;

use repin_policy::{Answer, Digest, Fact, Need, ScanErrorKind};
use repin_testkit::fake::{Fake, Response};
use repin_testkit::git::{Sandbox, run};
use repin_testkit::registry::{Image, Registry};

use super::support::*;

/// A registry, and a folder with keys.
struct Publisher {
    registry: Registry,
    sandbox: Sandbox,
    /// Cosign's proxy, so that it can reach no public service.
    nowhere: Fake,
}

impl Publisher {
    fn new() -> Self {
        let nowhere = Fake::start(|_| Response::status(403));
        Self { registry: Registry::start(), sandbox: Sandbox::new(), nowhere }
    }

    fn run(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let mut command = self.sandbox.command(words.next().unwrap());
        command.env("COSIGN_PASSWORD", "").env("HTTPS_PROXY", self.nowhere.url());
        run(command.args(words).current_dir(self.sandbox.home()))
    }

    /// Makes a key pair with cosign, or else with these arguments to openssl, and returns the public key.
    fn key(&self, name: &str, algorithm: Option<&str>) -> String {
        match algorithm {
            None => self.run(&format!("cosign generate-key-pair --output-key-prefix {name}")),
            Some(algorithm) => {
                self.run(&format!("openssl genpkey -out {name}.pem -algorithm {algorithm}"));
                self.run(&format!("cosign import-key-pair -k {name}.pem -o {name}"))
            }
        };
        std::fs::read_to_string(self.sandbox.home().join(format!("{name}.pub"))).unwrap()
    }

    fn public_key(&self, algorithm: &str) -> String {
        self.run(&format!("openssl genpkey -out unused.pem -algorithm {algorithm}"));
        self.run("openssl pkey -in unused.pem -pubout")
    }

    fn push(&self, tag: &str) -> Digest {
        self.registry.push("app", tag, &Image::default()).parse().unwrap()
    }

    fn cosign(&self, action: &str, key: &str, bundle: bool, digest: &Digest) {
        self.run(&format!(
            "cosign {action} -y --key {key}.key --use-signing-config=false --tlog-upload=false \
             --new-bundle-format={bundle} {}/app@{digest}",
            self.registry.host()
        ));
    }

    async fn is_signed(&self, digest: &Digest, key: &str) -> bool {
        is_signed(&self.registry.host(), digest, key).await.unwrap()
    }
}

async fn is_signed(host: &str, digest: &Digest, key: &str) -> Answer<bool> {
    match ask(&anonymous(), Need::Signature(image(host, "app"), digest.clone(), key.into())).await {
        Fact::Signature(.., signed) => signed,
        other => panic!("{other:?}"),
    }
}

fn signature_tag(digest: &Digest, bundle: bool) -> String {
    format!("sha256-{}{}", digest.hex(), if bundle { "" } else { ".sig" })
}

#[tokio::test]
async fn only_this_keys_signature_of_this_digest_counts() {
    let publisher = Publisher::new();
    let [ours, theirs] = ["ours", "theirs"].map(|name| publisher.key(name, None));
    let app = image(publisher.registry.host(), "app");
    for bundle in [false, true] {
        let [signed, other] =
            ["signed", "other"].map(|tag| publisher.push(&format!("{tag}-{bundle}")));
        assert!(!publisher.is_signed(&signed, &ours).await);
        publisher.cosign("sign", "theirs", bundle, &signed);
        assert!(!publisher.is_signed(&signed, &ours).await);
        publisher.cosign("sign", "ours", bundle, &signed);
        assert!(publisher.is_signed(&signed, &ours).await);
        assert!(publisher.is_signed(&signed, &theirs).await);
        let as_pasted = format!("\u{feff}  {}", ours.replace('\n', "\r\n  "));
        assert!(publisher.is_signed(&signed, &as_pasted).await);

        let signatures = digest(&anonymous(), &app, &signature_tag(&signed, bundle)).await.unwrap();
        publisher.registry.tag("app", &signature_tag(&other, bundle), signatures.as_str());
        assert!(!publisher.is_signed(&other, &ours).await);
    }
}

#[tokio::test]
async fn every_kind_of_key_works() {
    let publisher = Publisher::new();
    for (name, algorithm) in [
        ("p384", "EC -pkeyopt ec_paramgen_curve:P-384"),
        ("p521", "EC -pkeyopt ec_paramgen_curve:P-521"),
        ("rsa", "RSA"),
        ("ed25519", "ED25519"),
    ] {
        let (key, other) = (publisher.key(name, Some(algorithm)), publisher.public_key(algorithm));
        for bundle in [false, true] {
            let digest = publisher.push(&format!("{name}-{bundle}"));
            publisher.cosign("sign", name, bundle, &digest);
            assert!(publisher.is_signed(&digest, &key).await, "{name}, bundle: {bundle}");
            assert!(!publisher.is_signed(&digest, &other).await, "{name}, bundle: {bundle}");
        }
    }
}

#[tokio::test]
async fn an_attestation_is_no_signature() {
    let publisher = Publisher::new();
    let (key, digest) = (publisher.key("ours", None), publisher.push("1"));
    std::fs::write(publisher.sandbox.home().join("scan.json"), r#"{"passed": false}"#).unwrap();
    publisher.cosign("attest --predicate scan.json", "ours", true, &digest);
    assert!(!publisher.is_signed(&digest, &key).await);
    publisher.cosign("sign", "ours", true, &digest);
    assert!(publisher.is_signed(&digest, &key).await);
}

#[tokio::test]
async fn a_bundle_is_found_through_the_referrers_api() {
    let publisher = Publisher::new();
    let (key, digest) = (publisher.key("ours", None), publisher.push("1"));
    publisher.cosign("sign", "ours", true, &digest);
    // The real registry has no such API, so a front serves what cosign stored under the fallback tag.
    let tag = signature_tag(&digest, true);
    let reference = format!("{}/app:{tag}", publisher.registry.host());
    let index = run(Command::new("crane").args(["manifest", &reference]));
    publisher.registry.untag("app", &tag);
    assert!(!publisher.is_signed(&digest, &key).await);

    let behind = publisher.registry.url();
    let front =
        Fake::start(move |request| match (request.path.contains("/referrers/"), &*request.query) {
            (true, "") => Response::status(200)
                .body(r#"{"manifests": []}"#)
                .header("link", "<?p=2>; rel=next"),
            (true, _) => Response::status(200).body(index.clone()),
            _ => Response::status(307).header("location", format!("{behind}{}", request.path)),
        });
    assert_eq!(is_signed(&front.host(), &digest, &key).await, Ok(true));
}

#[tokio::test]
async fn what_cannot_be_checked_is_not_called_unsigned() {
    let key = Publisher::new().key("ours", None);
    let server =
        Fake::start(|r| Response::status(if r.path.ends_with(".sig") { 503 } else { 404 }));
    let digest = DIGEST.parse().unwrap();
    let error = is_signed(&server.host(), &digest, &key).await.unwrap_err();
    assert_eq!(error.kind, ScanErrorKind::Temporary);
    assert_says(
        is_signed(&server.host(), &digest, "cosign.pub").await.unwrap_err(),
        "public key in PEM",
    );
}
