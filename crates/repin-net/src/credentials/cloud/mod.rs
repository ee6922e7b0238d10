//! Logins to a cloud's registries, from the identity that the machine or pod has there.

#[cfg(feature = "cloud")]
mod aws;
#[cfg(feature = "cloud")]
mod azure;
#[cfg(feature = "cloud")]
mod google;
#[cfg(feature = "cloud")]
mod machine;
mod provider;

#[cfg(feature = "cloud")]
pub(crate) use self::machine::Clouds;
pub use self::provider::Provider;

#[cfg(not(feature = "cloud"))]
pub(crate) struct Clouds;

#[cfg(not(feature = "cloud"))]
impl Clouds {
    pub fn new(_: crate::http::Http, _: crate::Environment) -> Self {
        Self
    }

    pub async fn login(&self, _: Provider, _: &str) -> super::Found {
        super::Found::none("this build of repin has no cloud logins")
    }

    pub async fn pushed(
        &self,
        _: &str,
        _: &str,
        _: &str,
    ) -> Result<Option<jiff::Timestamp>, String> {
        Ok(None)
    }
}
