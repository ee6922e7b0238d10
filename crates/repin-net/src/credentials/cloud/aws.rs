//! ECR: finds the AWS keys as the SDKs do, and trades them for a registry password.

use std::time::Duration;

use aws_lc_rs::{digest, hmac};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::machine::{Failure, Granted, Machine, read, under};
use super::provider::Ecr;
use crate::credentials::auths::decode_pair;
use crate::http::{Method, Request, Url};

const CONTENT_TYPE: &str = "application/x-amz-json-1.1";
/// A password lasts twelve hours; renewing sooner follows a change of role.
const LIFE: Duration = Duration::from_secs(3600);

/// A service's name, the end of the variable that moves it, and the prefix of its actions.
type Api = (&'static str, &'static str, &'static str);
const PRIVATE: Api = ("ecr", "ECR", "AmazonEC2ContainerRegistry_V20150921");
const PUBLIC: Api = ("ecr-public", "ECR_PUBLIC", "SpencerFrontendService");

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Keys {
    access_key_id: String,
    secret_access_key: SecretString,
    #[serde(alias = "SessionToken")]
    token: Option<SecretString>,
}

pub(super) async fn login(machine: &Machine, host: &str) -> Result<Granted, Failure> {
    let private = Ecr::parse(host);
    let api = if private.is_some() { PRIVATE } else { PUBLIC };
    let at = private.unwrap_or(Ecr {
        account: "",
        region: "us-east-1",
        domain: "amazonaws.com",
        fips: false,
    });
    let (keys, source) = keys(machine, &at).await?;
    let call = Call::new(machine, api, &at, "GetAuthorizationToken", &json!({}))?;
    let reply = machine.fetch(call.signed(&keys, Timestamp::now())).await?;
    // ECR answers with a list of one, and ECR Public with the one itself.
    let data = &reply.json::<Value>()?["authorizationData"];
    let token = data.get(0).unwrap_or(data)["authorizationToken"].as_str();
    let credential =
        token.and_then(decode_pair).ok_or_else(|| reply.malformed("it holds no token"))?;
    Ok(Granted { credential, source, life: LIFE })
}

/// When a private registry got the image. `None` where it does not tell these keys.
pub(super) async fn pushed(
    machine: &Machine,
    (keys, at): (&Keys, &Ecr<'_>),
    path: &str,
    digest: &str,
) -> Result<Option<Timestamp>, Failure> {
    let ids = json!([{"imageDigest": digest}]);
    let asked = json!({"registryId": at.account, "repositoryName": path, "imageIds": ids});
    let call = Call::new(machine, PRIVATE, at, "DescribeImages", &asked)?;
    let reply = machine.send(call.signed(keys, Timestamp::now())).await?;
    let answer: Value = reply.json().unwrap_or_default();
    // AWS throttles with status 400.
    if answer["__type"].as_str().is_some_and(|kind| kind.ends_with("ThrottlingException")) {
        return Err(Failure::Throttled);
    }
    let seconds = answer["imageDetails"][0]["imagePushedAt"].as_f64();
    Ok(seconds.and_then(|seconds| Timestamp::from_second(seconds as i64).ok()))
}

fn endpoint(machine: &Machine, variable: &str, name: &str, at: &Ecr) -> Result<Url, Failure> {
    let own = machine.var(&format!("AWS_ENDPOINT_URL_{variable}"));
    let given = own.or_else(|| machine.var("AWS_ENDPOINT_URL"));
    Ok(Url::parse(&given.unwrap_or_else(|| format!("https://{name}.{}.{}", at.region, at.domain)))?)
}

pub(super) async fn keys(machine: &Machine, at: &Ecr<'_>) -> Result<(Keys, &'static str), Failure> {
    if let Some(keys) = named_keys(|name| machine.var(&name.to_uppercase())) {
        return Ok((keys, "AWS_ACCESS_KEY_ID"));
    }
    let token_file = machine.environment.path("AWS_WEB_IDENTITY_TOKEN_FILE");
    if let Some((file, role)) = token_file.zip(machine.var("AWS_ROLE_ARN")) {
        return Ok((web_identity(machine, at, &read(file)?, &role).await?, "a web identity"));
    }
    if let Some(keys) = profile(machine)? {
        return Ok((keys, "a profile"));
    }
    let relative = machine.var("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    let relative = relative.map(|path| format!("http://169.254.170.2{path}"));
    if let Some(url) = relative.or_else(|| machine.var("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
        return Ok((container(machine, Url::parse(&url)?).await?, "the container's role"));
    }
    Ok((instance(machine).await?, "the instance's role"))
}

/// Keys under the names that variables and profiles share.
fn named_keys(get: impl Fn(&str) -> Option<String>) -> Option<Keys> {
    Some(Keys {
        access_key_id: get("aws_access_key_id")?,
        secret_access_key: get("aws_secret_access_key")?.into(),
        token: get("aws_session_token").map(SecretString::from),
    })
}

async fn web_identity(
    machine: &Machine,
    at: &Ecr<'_>,
    token: &SecretString,
    role: &str,
) -> Result<Keys, Failure> {
    let session = machine.var("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "repin".to_owned());
    let fields = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", &session),
    ];
    let request = Request::post(endpoint(machine, "STS", "sts", at)?);
    let reply = machine.fetch(request.form(&fields, &[("WebIdentityToken", token)])).await?;
    // The three values are base64, so the XML around them has nothing to unescape.
    let xml = String::from_utf8_lossy(&reply.body);
    let element = |name| Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim());
    let keys = element("AccessKeyId").zip(element("SecretAccessKey")).map(|(id, secret)| Keys {
        access_key_id: id.to_owned(),
        secret_access_key: secret.into(),
        token: element("SessionToken").map(SecretString::from),
    });
    Ok(keys.ok_or_else(|| reply.malformed("it holds no keys"))?)
}

/// The keys in the shared credentials file. A profile that was asked for is never passed over.
fn profile(machine: &Machine) -> Result<Option<Keys>, Failure> {
    let (environment, asked) = (&machine.environment, machine.var("AWS_PROFILE"));
    let file = environment.path("AWS_SHARED_CREDENTIALS_FILE");
    let file = file.or_else(|| environment.home(".aws/credentials")).filter(|file| file.exists());
    let text = file.map(read).transpose()?.unwrap_or_default();
    let heading = format!("[{}]", asked.as_deref().unwrap_or("default"));
    let keys = named_keys(|name| {
        let lines = text.expose_secret().lines().map(str::trim);
        let section = lines.skip_while(|line| *line != heading).skip(1);
        let mut settings =
            section.take_while(|l| !l.starts_with('[')).filter_map(|l| l.split_once('='));
        Some(settings.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?.1.trim().to_owned())
    });
    match (keys, asked) {
        (None, Some(name)) => Err(Failure::Setting(format!(
            "the profile {name} holds no keys; for SSO or a role, use docker-credential-ecr-login"
        ))),
        (keys, _) => Ok(keys),
    }
}

/// ECS, and EKS Pod Identity.
async fn container(machine: &Machine, url: Url) -> Result<Keys, Failure> {
    let file = machine.environment.path("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    let variable = || machine.var("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(SecretString::from);
    let mut request = Request::get(url).direct();
    if let Some(token) = file.map(read).transpose()?.or_else(variable) {
        request = request.secret_header("authorization", "", &token);
    }
    Ok(machine.fetch(request).await?.json()?)
}

/// EC2's metadata service, version 2.
async fn instance(machine: &Machine) -> Result<Keys, Failure> {
    if machine.var("AWS_EC2_METADATA_DISABLED").is_some_and(|v| v.eq_ignore_ascii_case("true")) {
        return Err(Failure::Absent);
    }
    let base = machine.var("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    let base = base.as_deref().unwrap_or("http://169.254.169.254");
    let request = Request::new(Method::PUT, under(base, "latest/api/token")?)
        .header("x-aws-ec2-metadata-token-ttl-seconds", "300")
        .header("content-length", "0");
    let reply = machine.probe(request).await?.success().map_err(|_| Failure::Absent)?;
    let token = SecretString::from(String::from_utf8_lossy(&reply.body).trim());
    let get = |role: &str| {
        let url = under(base, &format!("latest/meta-data/iam/security-credentials/{role}"))?;
        let request = Request::get(url).direct();
        Ok::<_, Failure>(request.secret_header("x-aws-ec2-metadata-token", "", &token))
    };
    let roles = machine.fetch(get("")?).await?;
    let request = get(String::from_utf8_lossy(&roles.body).lines().next().unwrap_or_default())?;
    Ok(machine.fetch(request).await?.json()?)
}

/// A call to one of AWS's JSON APIs.
struct Call<'a> {
    url: Url,
    target: String,
    region: &'a str,
    service: &'a str,
    body: String,
}

impl<'a> Call<'a> {
    fn new(
        machine: &Machine,
        api: Api,
        at: &Ecr<'a>,
        action: &str,
        body: &Value,
    ) -> Result<Self, Failure> {
        let (service, variable, prefix) = api;
        let name = if at.fips { "ecr-fips".to_owned() } else { format!("api.{service}") };
        Ok(Self {
            url: endpoint(machine, variable, &name, at)?,
            target: format!("{prefix}.{action}"),
            region: at.region,
            service,
            body: body.to_string(),
        })
    }

    fn signed(&self, keys: &Keys, now: Timestamp) -> Request {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut request = Request::post(self.url.clone())
            .body(CONTENT_TYPE, self.body.clone())
            .header("x-amz-date", &time)
            .header("x-amz-target", &self.target)
            .secret_header("authorization", "", &self.authorization(keys, &time).into());
        if let Some(token) = &keys.token {
            request = request.secret_header("x-amz-security-token", "", token);
        }
        request
    }

    /// Signature Version 4.
    fn authorization(&self, keys: &Keys, time: &str) -> String {
        let sha256 = |text: &str| hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
        let headers = [
            ("content-type", Some(CONTENT_TYPE)),
            ("host", Some(self.url.authority())),
            ("x-amz-date", Some(time)),
            ("x-amz-security-token", keys.token.as_ref().map(ExposeSecret::expose_secret)),
            ("x-amz-target", Some(&self.target)),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let (names, lines): (Vec<_>, String) =
            headers.map(|(name, value)| (name, format!("{name}:{value}\n"))).unzip();
        let (names, path) = (names.join(";"), self.url.path());
        let request = format!("POST\n{path}\n\n{lines}\n{names}\n{}", sha256(&self.body));

        let day = time.split('T').next().unwrap_or_default();
        let scope = format!("{day}/{}/{}/aws4_request", self.region, self.service);
        let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(&request));
        let secret = format!("AWS4{}", keys.secret_access_key.expose_secret()).into_bytes();
        let signature = scope.split('/').chain([&*text]).fold(secret, |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        });
        let (id, signature) = (&keys.access_key_id, hex::encode(signature));
        format!(
            "AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, \
             Signature={signature}"
        )
    }
}
