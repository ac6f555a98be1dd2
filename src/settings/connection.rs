//! Functions connections: a connection string, or the `NAME__...` settings of an identity.
//!
//! The SDK's parser wants exact letter case and quotes the whole string in its errors. No error here shows any of it.

use std::collections::BTreeMap;

use azure_core::credentials::Secret;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::vars::tidy;
use super::{Vars, values};
use crate::azure::cloud::Cloud;
use crate::azure::identity::Selector;
use crate::azure::storage::{Account, Credential, EMULATOR_ACCOUNT, EMULATOR_ACCOUNT_KEY};

pub const DEFAULT: &str = "AzureWebJobsStorage";

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Queue,
    Blob,
}

impl Service {
    fn name(self) -> &'static str {
        if self == Self::Queue { "queue" } else { "blob" }
    }
}

pub struct Connections<'a> {
    pub vars: &'a Vars,
    pub cloud: &'a Cloud,
    /// The identity of a connection that names none.
    pub identity: &'a Selector,
}

pub fn name(text: &str) -> Result<String, String> {
    let plain = text.len() <= 100 && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.:-".contains(c));
    let fix =
        "is not the name of a setting. Put the connection string in a setting of its own, and give that setting's name";
    if plain { Ok(text.into()) } else { Err(fix.into()) }
}

impl Connections<'_> {
    /// `None` if no setting defines this connection. As in Functions, `X` also finds `AzureWebJobsX`.
    pub fn find(&self, name: &str, service: Service) -> Result<Option<Account>, String> {
        for name in [name.to_owned(), format!("AzureWebJobs{name}")] {
            if let Some(text) = self.vars.get(&name)? {
                return from_string(text, service, self.cloud)
                    .map(Some)
                    .map_err(|why| format!("the connection string in {name} {why}"));
            }
            if let Some(url) = self.identity_url(&name, service)? {
                return Ok(Some(Account { url, credential: Credential::Identity(self.selector(&name)?) }));
            }
        }
        Ok(None)
    }

    pub fn require(&self, name: &str, service: Service) -> Result<Account, String> {
        let service_name = service.name();
        self.find(name, service)?.ok_or_else(|| {
            format!("the connection {name} is not set. Set {name} to a connection string, or {name}__{service_name}ServiceUri to use the scaler's identity")
        })
    }

    fn identity_url(&self, name: &str, service: Service) -> Result<Option<Url>, String> {
        for setting in [format!("{name}__{}ServiceUri", service.name()), format!("{name}__serviceUri")] {
            if let Some(text) = self.vars.get(&setting)? {
                return values::trusted_url(text)
                    .map(|url| Some(service_url(url)))
                    .map_err(|why| format!("{setting} {why}"));
            }
        }
        let setting = format!("{name}__accountName");
        let url =
            self.vars.get(&setting)?.map(|account| account_url("https", account, service, self.cloud.storage_suffix));
        url.transpose().map_err(|why| format!("{setting} {why}"))
    }

    pub fn selector(&self, name: &str) -> Result<Selector, String> {
        let (client, resource) = (format!("{name}__clientId"), format!("{name}__managedIdentityResourceId"));
        match (self.vars.get(&client)?, self.vars.get(&resource)?) {
            (Some(_), Some(_)) => Err(format!("{client} and {resource} are both set; keep one")),
            (Some(id), None) => values::id(id).map(Selector::ClientId).map_err(|why| format!("{client} {why}")),
            (None, Some(id)) => Ok(Selector::ResourceId(id.into())),
            (None, None) => Ok(self.identity.clone()),
        }
    }
}

/// The SDK appends to the path, so a trailing slash would double.
pub fn service_url(mut url: Url) -> Url {
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&path);
    url.set_query(None);
    url.set_fragment(None);
    url
}

fn account_url(protocol: &str, account: &str, service: Service, suffix: &str) -> Result<Url, String> {
    if !account.chars().all(|c| c.is_ascii_alphanumeric()) {
        return Err("has an account name that is not only letters and digits".into());
    }
    let url = values::http_url(&format!("{protocol}://{account}.{}.{suffix}", service.name()));
    url.map(service_url).map_err(|_| "has a DefaultEndpointsProtocol or EndpointSuffix that makes no URL".into())
}

pub(super) fn from_string(text: &str, service: Service, cloud: &Cloud) -> Result<Account, String> {
    let mut parts = BTreeMap::new();
    for part in text.split([';', '\n']).map(tidy).filter(|part| !part.is_empty()) {
        let (key, value) =
            part.split_once('=').ok_or("has a part with no `=`. Copy it again from the account's Access keys")?;
        if parts.insert(tidy(key).to_lowercase(), tidy(value)).is_some_and(|earlier| earlier != tidy(value)) {
            return Err("gives one key twice, with different values".into());
        }
    }
    let part = |key: &str| parts.get(key).copied().filter(|value| !value.is_empty());
    if part("usedevelopmentstorage").map(values::boolean) == Some(Ok(true)) {
        return emulator(part("developmentstorageproxyuri"), service);
    }

    let account = part("accountname").map(str::to_lowercase);
    let url = match (part(&format!("{}endpoint", service.name())), &account) {
        (Some(endpoint), _) => {
            service_url(values::http_url(endpoint).map_err(|why| format!("has an endpoint that {why}"))?)
        }
        (None, Some(account)) => {
            let suffix = part("endpointsuffix").unwrap_or(cloud.storage_suffix);
            account_url(part("defaultendpointsprotocol").unwrap_or("https"), account, service, suffix)?
        }
        (None, None) => {
            return Err(format!("has neither AccountName nor an endpoint for the {} service", service.name()));
        }
    };
    let credential = match (part("accountkey"), part("sharedaccesssignature")) {
        (Some(key), _) => {
            STANDARD.decode(key).map_err(|_| "has an AccountKey that is not Base64; it may have been cut short")?;
            Credential::Key {
                account: account.ok_or("has an AccountKey but no AccountName")?,
                key: Secret::new(key.to_owned()),
            }
        }
        (None, Some(sas)) => {
            sas_credential(sas).ok_or("has a SharedAccessSignature with no sig; it may have been cut short")?
        }
        (None, None) => return Err(
            "has neither AccountKey nor SharedAccessSignature. To use an identity, remove it and set its __accountName"
                .into(),
        ),
    };
    Ok(Account { url, credential })
}

pub fn sas_credential(sas: &str) -> Option<Credential> {
    let sas = sas.trim_start_matches('?');
    sas.split('&').any(|pair| pair.starts_with("sig=")).then(|| Credential::Sas(Secret::new(sas.to_owned())))
}

fn emulator(proxy: Option<&str>, service: Service) -> Result<Account, String> {
    let bad_proxy = |why| format!("has a DevelopmentStorageProxyUri that {why}");
    let mut url = values::http_url(proxy.unwrap_or("http://127.0.0.1")).map_err(bad_proxy)?;
    url.set_port(Some(if service == Service::Queue { 10001 } else { 10000 }))
        .map_err(|()| bad_proxy("takes no port".into()))?;
    url.set_path(EMULATOR_ACCOUNT);
    let credential = Credential::Key { account: EMULATOR_ACCOUNT.into(), key: Secret::new(EMULATOR_ACCOUNT_KEY) };
    Ok(Account { url: service_url(url), credential })
}
