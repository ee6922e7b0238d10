//! Where credentials come from, against a real registry that wants a password.

use repin_net::{Login, Options, Registries};
use repin_policy::{ScanErrorKind, Subject};
use repin_testkit::registry::{Image, PASSWORD, Registry, Settings, USER};
use serde_json::json;

use super::support::*;

fn private() -> (Registry, String, Subject) {
    let registry = Registry::start_with(Settings { tls: None, password: true });
    registry.push(
        "app0",
        "1",
        &Image { created: Some("2026-01-01T00:00:00Z"), ..Image::default() },
    );
    let host = registry.host();
    (registry, host.clone(), image(host, "app0"))
}

fn answering() -> String {
    format!(r#"echo '{{"Username": "{USER}", "Secret": "{PASSWORD}"}}'"#)
}

#[tokio::test]
async fn dockers_and_podmans_files_are_read_in_order() {
    let (_registry, host, app) = private();
    let (right, wrong) = (auths(&host, USER, PASSWORD), auths(&host, USER, "wrong"));
    let elsewhere = auths("other.test", USER, "wrong");
    let in_folder = |variable: &str, file: &str| {
        let home = Home::new().file(&format!("folder/{file}"), &right);
        let folder = home.path("folder");
        home.var(variable, folder.display())
    };
    for home in [
        Home::new().docker(right.clone()).file_var("REGISTRY_AUTH_FILE", &wrong),
        Home::new().docker(elsewhere).file_var("REGISTRY_AUTH_FILE", &right),
        Home::new().file(".docker/config.json", "").file(".config/containers/auth.json", &right),
        in_folder("DOCKER_CONFIG", "config.json").docker(wrong.clone()),
        in_folder("XDG_RUNTIME_DIR", "containers/auth.json"),
    ] {
        assert_eq!(tags(&home.registries(), &app).await.unwrap(), ["1"]);
    }
}

#[tokio::test]
async fn a_helper_runs_once_for_a_host_that_asks() {
    let (registry, host, _) = private();
    (1..80).for_each(|n| registry.alias("app0", &format!("app{n}")));
    let open = Registry::start();
    open.seed("app0", ["1"]);
    let home = Home::new()
        .docker(json!({"credsStore": "absent", "credHelpers": {&host: "own", open.host(): "own"}}))
        .helper("own", &answering());
    let facts =
        home.registries().answer([many(&host, 80), many(&open.host(), 1)].concat(), || ()).await;
    assert!(facts.iter().all(|fact| fact.error().is_none()), "{facts:?}");
    assert_eq!(home.asked(), format!("get {host}\n"));
}

#[tokio::test]
async fn a_refusal_says_what_was_tried() {
    let (_registry, host, app) = private();
    let helped = |script| Home::new().docker(json!({"credsStore": "own"})).helper("own", script);
    for (home, words) in [
        (Home::new(), "without credentials (Docker's configuration has none for it)"),
        (Home::new().docker(auths(&host, USER, "hunter2")), ".docker/config.json for app0"),
        (Home::new().file(".docker/config.json", "{\n hunter2"), "not Docker's JSON, at line 2"),
        (Home::new().docker(json!({"auths": {&host: {"auth": "hunter2"}}})), "is broken"),
        (Home::new().docker(json!({"credsStore": "absent"})), "it cannot be run"),
        (Home::new().docker(json!({"credsStore": "../own"})), "its name is a path"),
        (helped("echo hunter2; echo hunter2 >&2; exit 3"), "exit status: 3"),
        (helped("echo hunter2"), "it printed no credential"),
        (helped("echo credentials not found in native keychain; exit 1"), "has none for it"),
        (helped(r#"echo '{"Username": "ci", "Secret": "hunter2"}'"#), "from docker-credential-own"),
    ] {
        let error = tags(&home.registries(), &app).await.unwrap_err();
        assert_eq!(error.kind, ScanErrorKind::Denied);
        assert!(error.message.starts_with(&format!("{host} refused")));
        assert_says(&error, words);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn a_login_has_only_what_it_was_given() {
    let (_registry, host, app) = private();
    let home = Home::new().docker(auths(&host, USER, PASSWORD)).helper("own", &answering());
    let registries = home.registries();
    time(&registries, &app, "1").await.unwrap();

    let mut with_helper = Login::default();
    let secret = json!({"auths": {}, "credsStore": "own", "credHelpers": {&host: "own"}});
    with_helper.add_pull_secret("Secret apps/pull", secret.to_string().as_bytes()).unwrap();
    for login in [Login::default(), with_helper, login(&format!("{host}/app"), USER, PASSWORD)] {
        registries.set_login("tenant", login).unwrap();
        let error = time(&registries, &under("tenant", &app), "1").await.unwrap_err();
        assert_eq!(error.kind, ScanErrorKind::Denied);
    }
    assert_eq!(home.asked(), "");

    let sealed = Registries::new(Options { ambient: false, ..home.options() });
    assert_eq!(tags(&sealed, &app).await.unwrap_err().kind, ScanErrorKind::Denied);
}

#[tokio::test]
async fn a_login_can_be_rotated_and_removed() {
    let (_registry, host, app) = private();
    let (registries, app) = (anonymous(), under("tenant", &app));
    registries.set_login("tenant", login(&host, USER, "old")).unwrap();
    assert_says(tags(&registries, &app).await.unwrap_err(), "credentials from Secret apps/pull");

    let mut rotated = login("other.test", USER, "old");
    rotated.add_password("Secret apps/password", &host, USER, PASSWORD.into());
    registries.set_login("tenant", rotated.clone()).unwrap();
    assert_eq!(tags(&registries, &app).await.unwrap(), ["1"]);
    registries.remove_login("tenant");
    assert_says(tags(&registries, &app).await.unwrap_err(), "no login named tenant");

    registries.set_login("tenant", rotated.clone()).unwrap();
    rotated.transport.ca = Some("not PEM".into());
    assert_says(registries.set_login("tenant", rotated).unwrap_err(), "not a certificate");
    assert_says(tags(&registries, &app).await.unwrap_err(), "no login named tenant");
}
