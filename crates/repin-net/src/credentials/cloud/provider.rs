//! Which cloud a registry belongs to. A cloud's token goes only to names that the cloud owns.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Provider {
    Aws,
    Azure,
    Gcp,
}

impl Provider {
    pub(crate) fn of(host: &str) -> Option<Self> {
        let under = |domain: &str| host.strip_suffix(domain).is_some_and(|rest| !rest.is_empty());
        if host == "public.ecr.aws" || Ecr::parse(host).is_some() {
            Some(Self::Aws)
        } else if host == "gcr.io" || under(".gcr.io") || under("-docker.pkg.dev") {
            Some(Self::Gcp)
        } else {
            [".azurecr.io", ".azurecr.cn", ".azurecr.us"]
                .into_iter()
                .any(under)
                .then_some(Self::Azure)
        }
    }
}

/// Flux's names for them. Its `generic` is no provider.
impl FromStr for Provider {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "aws" => Ok(Self::Aws),
            "azure" => Ok(Self::Azure),
            "gcp" => Ok(Self::Gcp),
            _ => Err(format!("{name:?} is no cloud provider: write aws, azure or gcp")),
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Aws => "AWS",
            Self::Azure => "Azure",
            Self::Gcp => "Google Cloud",
        })
    }
}

/// The parts of a private ECR registry's name.
#[cfg_attr(not(feature = "cloud"), expect(dead_code))]
pub(super) struct Ecr<'a> {
    pub account: &'a str,
    pub region: &'a str,
    /// The domain of the partition's APIs.
    pub domain: &'a str,
    pub fips: bool,
}

impl<'a> Ecr<'a> {
    pub fn parse(host: &'a str) -> Option<Self> {
        let (account, rest) = host.split_once(".dkr")?;
        let (service, rest) = rest.strip_prefix(['.', '-'])?.split_once('.')?;
        let (region, domain) = rest.split_once('.')?;
        let domain = match domain {
            "amazonaws.com" | "on.aws" => "amazonaws.com",
            "amazonaws.com.cn" | "on.amazonwebservices.com.cn" => "amazonaws.com.cn",
            "amazonaws.eu" => "amazonaws.eu",
            _ => return None,
        };
        // Anyone can own a name under `s3.amazonaws.com` or `s3-REGION.amazonaws.com`.
        let is_region = region.ends_with(|c: char| c.is_ascii_digit())
            && region.starts_with(|c: char| c.is_ascii_lowercase())
            && !region.starts_with("s3");
        let is_account = account.len() == 12 && account.bytes().all(|b| b.is_ascii_digit());
        (is_account && is_region && matches!(service, "ecr" | "ecr-fips")).then_some(Self {
            account,
            region,
            domain,
            fips: service == "ecr-fips",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Provider::{self, Aws, Azure, Gcp};

    #[test]
    fn only_a_clouds_own_names_are_its_registries() {
        for (host, expected) in [
            ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", Some(Aws)),
            ("123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com", Some(Aws)),
            ("123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn", Some(Aws)),
            ("123456789012.dkr-ecr.us-east-1.on.aws", Some(Aws)),
            ("public.ecr.aws", Some(Aws)),
            ("123456789012.dkr.ecr.eu-west-1.amazonaws.com.evil.test", None),
            ("123456789012.dkr.ecr.s3.amazonaws.com", None),
            ("123456789012.dkr.ecr.s3-us-west-2.amazonaws.com", None),
            ("gcr.io", Some(Gcp)),
            ("eu.gcr.io", Some(Gcp)),
            ("europe-west1-docker.pkg.dev", Some(Gcp)),
            ("notgcr.io", None),
            ("gcr.io:8443", None),
            ("acme.azurecr.io", Some(Azure)),
            ("acme.azurecr.io.evil.test", None),
            ("evilazurecr.io", None),
        ] {
            assert_eq!(Provider::of(host), expected, "{host}");
        }
    }
}
