//! Cloud logins, against fakes that follow the published APIs. Every address leads to loopback.

use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use repin_net::{Login, Provider};
use repin_policy::ScanErrorKind;
use repin_testkit::fake::{Fake, Request, Response};
use repin_testkit::git::run;
use serde_json::{Value, json};

use super::support::*;

const ECR: &str = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
const ECR_API: &str = "api.ecr.eu-west-1.amazonaws.com";
const ECR_PUBLIC_API: &str = "api.ecr-public.us-east-1.amazonaws.com";
const STS: &str = "sts.eu-west-1.amazonaws.com";
const GAR: &str = "europe-docker.pkg.dev";
const GOOGLE_OAUTH: &str = "oauth2.googleapis.com";
const ACR: &str = "acme.azurecr.io";
const ENTRA: &str = "login.microsoftonline.com";
const ACR_USER: &str = "00000000-0000-0000-0000-000000000000";

/// The clouds' APIs and registries. `public` needs no login; all else needs the cloud's.
fn clouds() -> Hosted {
    let names = [ECR, ECR_API, ECR_PUBLIC_API, STS, GAR, GOOGLE_OAUTH, ACR, ENTRA];
    Hosted::start(
        &[&names[..], &["public.ecr.aws", "*.googleapis.com", "registry.test"]].concat(),
        |request| {
            let token =
                |token: &str| Response::json(&json!({"access_token": token, "expires_in": 3599}));
            let ecr = json!({"authorizationToken": BASE64_STANDARD.encode("AWS:cloud-secret")});
            let shown = request.header("authorization").unwrap_or_default();
            let logged_in =
                ["AWS", "oauth2accesstoken", ACR_USER].map(|user| basic(user, "cloud-secret"));
            match (request.header("host").unwrap(), &*request.path) {
            (ECR_API, _) if shown.contains("=DENIED/") => Response::status(400)
                .with_json(&json!({"__type": "AccessDeniedException", "message": "not authorized"})),
            (ECR_API, _) => Response::json(&json!({"authorizationData": [ecr]})),
            (ECR_PUBLIC_API, _) => Response::json(&json!({"authorizationData": ecr})),
            (STS, _) => Response::status(200).body(
                "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
                 <SessionToken>session</SessionToken><SecretAccessKey>key</SecretAccessKey>\
                 <AccessKeyId>WEB</AccessKeyId></Credentials></AssumeRoleWithWebIdentityResult>\
                 </AssumeRoleWithWebIdentityResponse>",
            ),
            (GOOGLE_OAUTH, "/token") => token("cloud-secret"),
            ("sts.googleapis.com", _) => token("federated"),
            ("iamcredentials.googleapis.com", _) if shown == "Bearer federated" => {
                Response::json(&json!({"accessToken": "cloud-secret"}))
            }
            (ENTRA, "/tenant/oauth2/v2.0/token") => token("entra"),
            (ACR, "/oauth2/exchange") if request.field("access_token").unwrap() == "entra" => {
                Response::json(&json!({"refresh_token": "cloud-secret"}))
            }
            (_, "/token") if logged_in.iter().any(|login| login == shown) => token("member"),
            (_, "/token") => token("guest"),
            (_, "/v2/public/tags/list") if shown == "Bearer guest" => listing(["public"]),
            _ if shown == "Bearer member" => listing(["private"]),
            (ECR, _) if shown == logged_in[0] => listing(["private"]),
            (ECR, _) => challenge(r#"Basic realm="https://ecr/",service="ecr.amazonaws.com""#),
            _ => challenge(r#"Bearer realm="/token""#),
        }
        },
    )
}

/// The three metadata services, each as strict about its header as the real one.
fn metadata() -> Fake {
    Fake::start(|request| {
        let keys = |id| json!({"AccessKeyId": id, "SecretAccessKey": "key", "Token": "session"});
        let has = |name, value| request.header(name) == Some(value);
        let in_session = has("x-aws-ec2-metadata-token", "imds");
        let entra = Response::json(&json!({"access_token": "entra", "expires_in": "86399"}));
        match &*request.path {
            "/latest/api/token" if request.method == "PUT" => Response::status(200).body("imds"),
            "/latest/meta-data/iam/security-credentials/" if in_session => {
                Response::status(200).body("node")
            }
            "/latest/meta-data/iam/security-credentials/node" if in_session => {
                Response::json(&keys("INSTANCE"))
            }
            "/v1/credentials" if has("authorization", "pod") => Response::json(&keys("POD")),
            "/" => Response::status(200).header("metadata-flavor", "Google"),
            "/computeMetadata/v1/instance/service-accounts/default/token"
                if has("metadata-flavor", "Google") =>
            {
                Response::json(&json!({"access_token": "cloud-secret", "expires_in": 3599}))
            }
            "/metadata/identity/oauth2/token" if has("metadata", "true") => entra,
            "/msi/token" if has("x-identity-header", "app") => entra,
            _ => Response::status(400),
        }
    })
}

fn on_cloud(metadata: &Fake) -> Home {
    Home::new()
        .var("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url())
        .var("AZURE_POD_IDENTITY_AUTHORITY_HOST", metadata.url())
        .var("GCE_METADATA_HOST", metadata.host())
}

fn with_keys(id: &str) -> Home {
    Home::new().var("AWS_ACCESS_KEY_ID", id).var("AWS_SECRET_ACCESS_KEY", "key")
}

async fn assert_logs_in(clouds: &Hosted, home: &Home, host: &str) {
    let facts = clouds.registries(home).answer(many(host, 3), || ()).await;
    assert_eq!(facts.iter().find_map(|fact| fact.error()), None);
}

/// How curl signs the same request.
fn signed_by_curl(request: &Request, id: &str) -> String {
    let server = Fake::start(|_| Response::status(200));
    let mut curl = Command::new("curl");
    curl.args(["-qsS", "--noproxy", "*", "--aws-sigv4", "aws:amz:eu-west-1:ecr"]);
    for (name, value) in &request.headers {
        if name.starts_with("x-amz-") || name == "host" || name == "content-type" {
            curl.args(["-H", &format!("{name}: {value}")]);
        }
    }
    run(curl.args(["-u", &format!("{id}:key"), "-d", &request.body, &server.url()]));
    server.requests()[0].header("authorization").unwrap().to_owned()
}

#[tokio::test]
async fn ecr_takes_each_source_of_keys() {
    let (clouds, metadata) = (clouds(), metadata());
    let profiles = "[default]\r\naws_access_key_id = OTHER\r\naws_secret_access_key = other\r\n\
                    [ci]\r\naws_access_key_id=PROFILE\r\naws_secret_access_key = key\r\n";
    let web = on_cloud(&metadata).file_var("AWS_WEB_IDENTITY_TOKEN_FILE", "jwt\n");
    let pod = on_cloud(&metadata).file_var("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "pod");
    let sources = [
        (with_keys("VARIABLE"), "VARIABLE"),
        (web.var("AWS_ROLE_ARN", "arn:role"), "WEB"),
        (Home::new().file(".aws/credentials", profiles).var("AWS_PROFILE", "ci"), "PROFILE"),
        (pod.var("AWS_CONTAINER_CREDENTIALS_FULL_URI", metadata.url() + "/v1/credentials"), "POD"),
        (on_cloud(&metadata), "INSTANCE"),
    ];
    for (before, (home, id)) in sources.iter().enumerate() {
        assert_logs_in(&clouds, home, ECR).await;
        let [call] = &clouds.requests_to(ECR_API)[before..] else { panic!("one call for {id}") };
        assert_eq!(call.header("authorization").unwrap(), signed_by_curl(call, id));
        assert_says(call.header("x-amz-target").unwrap(), "V20150921.GetAuthorizationToken");
    }
    let assume = &clouds.requests_to(STS)[0];
    let fields = ["Action", "RoleArn", "WebIdentityToken"].map(|name| assume.field(name).unwrap());
    assert_eq!(fields, ["AssumeRoleWithWebIdentity", "arn:role", "jwt"]);
    assert_logs_in(&clouds, &with_keys("VARIABLE"), "public.ecr.aws").await;
}

#[tokio::test]
async fn google_takes_each_kind_of_account() {
    let (clouds, metadata) = (clouds(), metadata());
    let key = run(Command::new("openssl").args(["genpkey", "-algorithm", "RSA"]));
    let service =
        json!({"type": "service_account", "client_email": "ci@acme.test", "private_key": key});
    let user = json!({"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r"});
    let federated = Home::new().file("oidc.json", json!({"value": "jwt"}));
    let external = json!({
        "type": "external_account",
        "audience": "//iam.googleapis.com/pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "service_account_impersonation_url": "https://iamcredentials.googleapis.com/v1/ci:generateAccessToken",
        "credential_source": {
            "file": federated.path("oidc.json"),
            "format": {"type": "json", "subject_token_field_name": "value"},
        },
    });
    for home in [
        Home::new().file_var("GOOGLE_APPLICATION_CREDENTIALS", service),
        Home::new().file(".config/gcloud/application_default_credentials.json", user),
        federated.file_var("GOOGLE_APPLICATION_CREDENTIALS", external),
        on_cloud(&metadata),
    ] {
        assert_logs_in(&clouds, &home, GAR).await;
    }
    assert_eq!(clouds.requests_to("sts.googleapis.com")[0].field("subject_token").unwrap(), "jwt");
    let [by_key, by_user] = &clouds.requests_to(GOOGLE_OAUTH)[..] else { panic!("two grants") };
    assert_eq!(by_user.field("refresh_token").unwrap(), "r");

    let assertion = by_key.field("assertion").unwrap();
    let (message, signature) = assertion.rsplit_once('.').unwrap();
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let claims: Value =
        serde_json::from_slice(&decode(message.split_once('.').unwrap().1)).unwrap();
    assert_eq!(
        [&claims["iss"], &claims["aud"]],
        ["ci@acme.test", "https://oauth2.googleapis.com/token"]
    );
    let folder = Home::new().file("key", key).file("message", message);
    std::fs::write(folder.path("signature"), decode(signature)).unwrap();
    let verify = "dgst -sha256 -prverify key -signature signature message".split(' ');
    run(Command::new("openssl").args(verify).current_dir(folder.path("")));
}

#[tokio::test]
async fn acr_takes_each_kind_of_identity() {
    let (clouds, metadata) = (clouds(), metadata());
    let application =
        || Home::new().var("AZURE_TENANT_ID", "tenant").var("AZURE_CLIENT_ID", "client");
    for home in [
        application().var("AZURE_CLIENT_SECRET", "s"),
        application().file_var("AZURE_FEDERATED_TOKEN_FILE", "jwt"),
        Home::new()
            .var("IDENTITY_ENDPOINT", metadata.url() + "/msi/token")
            .var("IDENTITY_HEADER", "app"),
        on_cloud(&metadata),
    ] {
        assert_logs_in(&clouds, &home, ACR).await;
    }
    let [by_secret, by_token] = &clouds.requests_to(ENTRA)[..] else { panic!("two grants") };
    assert_eq!(by_secret.field("client_secret").unwrap(), "s");
    assert_eq!(by_token.field("client_assertion").unwrap(), "jwt");
    assert_eq!(by_token.field("scope").unwrap(), "https://containerregistry.azure.net/.default");
}

#[tokio::test]
async fn without_an_identity_public_images_are_read_after_one_short_look() {
    let clouds = clouds();
    let silent = Fake::start(|_| Response::status(200).after(Duration::from_secs(600)));
    let home = on_cloud(&silent);
    let registries = clouds.registries(&home);
    let read = ["public.ecr.aws", GAR, ACR].map(async |host| {
        assert_eq!(tags(&registries, &image(host, "public")).await.unwrap(), ["public"]);
        assert_says(
            tags(&registries, &image(host, "app")).await.unwrap_err(),
            "identity was found",
        );
    });
    futures::future::join_all(read).await;
    assert!(silent.requests().len() <= 3);
}

#[tokio::test]
async fn a_failed_login_is_named_in_the_refusal() {
    let (clouds, metadata) = (clouds(), metadata());
    let bad_file = on_cloud(&metadata).file_var("GOOGLE_APPLICATION_CREDENTIALS", "hunter2");
    for (home, host, words) in [
        (with_keys("DENIED"), ECR, "400 Bad Request (not authorized)"),
        (on_cloud(&metadata).var("AWS_PROFILE", "sso"), ECR, "the profile sso holds no keys"),
        (bad_file, GAR, "is not a service account's key"),
    ] {
        let error = tags(&clouds.registries(&home), &image(host, "app")).await.unwrap_err();
        assert_says(&error, words);
        assert!(!error.message.contains("hunter2"));
    }
    assert!(metadata.requests().is_empty());
}

#[tokio::test]
async fn the_identity_is_used_only_where_it_belongs_and_was_asked_for() {
    let (clouds, metadata) = (clouds(), metadata());
    let home = on_cloud(&metadata).docker(auths(ACR, "me", "pw"));
    let registries = clouds.registries(&home);
    let mut google = Login::default();
    registries.set_login("plain", google.clone()).unwrap();
    google.provider = Some(Provider::Gcp);
    registries.set_login("google", google.clone()).unwrap();

    let [gar, acr, other] = [GAR, ACR, "registry.test"].map(|host| image(host, "app"));
    for subject in
        [under("plain", &gar), under("google", &other), under("google", &acr), acr, other]
    {
        assert_eq!(tags(&registries, &subject).await.unwrap_err().kind, ScanErrorKind::Denied);
    }
    assert!(metadata.requests().is_empty());
    assert_eq!(tags(&registries, &under("google", &gar)).await.unwrap(), ["private"]);

    google.transport.ca = Some(String::new());
    assert_says(
        registries.set_login("google", google).unwrap_err(),
        "cannot be combined with a CA",
    );
}
