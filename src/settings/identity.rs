//! Chooses the token source. We choose before `azure_identity` can, since its last resort is the VM metadata address.

use azure_core::credentials::Secret;

use super::fields::Fields;
use super::{Site, values};
use crate::azure::cloud::Cloud;
use crate::azure::identity::{Entra, Legacy, Proof, Source};

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Auto,
    AppService,
    Workload,
    Secret,
    Cli,
    Imds,
}

pub fn choice(text: &str) -> Result<Choice, String> {
    Ok(match values::word(text).as_str() {
        "auto" => Choice::Auto,
        "appservice" => Choice::AppService,
        "workload" => Choice::Workload,
        "secret" => Choice::Secret,
        "cli" => Choice::Cli,
        "imds" => Choice::Imds,
        _ => return Err("is not one of auto, app-service, workload, secret, cli, imds".into()),
    })
}

const PAIRS: [[&str; 2]; 2] = [["IDENTITY_ENDPOINT", "IDENTITY_HEADER"], ["MSI_ENDPOINT", "MSI_SECRET"]];

/// `None` if a setting is wrong; the error is then in `fields`.
pub fn source(fields: &mut Fields, choice: Choice, cloud: &Cloud, site: &Site) -> Option<Source> {
    let vars = fields.vars;
    let on_app_service = PAIRS.iter().any(|pair| pair.iter().all(|name| vars.has(name)));
    // Cloud Shell and Arc machines set an endpoint without its secret, so half a pair does not show a function app.
    let in_function_app = vars.in_environment("WEBSITE_SITE_NAME");
    let choice = match choice {
        Choice::Auto if on_app_service => Choice::AppService,
        Choice::Auto if vars.has("AZURE_FEDERATED_TOKEN_FILE") => Choice::Workload,
        Choice::Auto if vars.has("AZURE_CLIENT_SECRET") => Choice::Secret,
        Choice::Auto if in_function_app => Choice::AppService,
        asked => asked,
    };
    match choice {
        Choice::AppService if on_app_service => app_service(fields),
        Choice::AppService if in_function_app => Some(Source::Absent(no_identity(fields, site))),
        Choice::AppService => Some(Source::Absent(
            "SCALER_IDENTITY asks for a function app's identity, but this is not running in one. To use your `az login`, \
             set SCALER_IDENTITY=cli"
                .into(),
        )),
        Choice::Workload => {
            entra(fields, cloud, "AZURE_FEDERATED_TOKEN_FILE", |path| Proof::FederatedTokenFile(path.into()))
        }
        Choice::Secret => {
            entra(fields, cloud, "AZURE_CLIENT_SECRET", |secret| Proof::Secret(Secret::new(secret.to_owned())))
        }
        Choice::Imds => {
            let origin = fields.named("AZURE_POD_IDENTITY_AUTHORITY_HOST", values::http_url);
            let mut url = origin.or_else(|| values::http_url("http://169.254.169.254").ok())?;
            url.set_path("/metadata/identity/oauth2/token");
            Some(Source::Imds(url))
        }
        Choice::Auto | Choice::Cli => Some(Source::Cli { tenant: fields.named("AZURE_TENANT_ID", values::id) }),
    }
}

fn app_service(fields: &mut Fields) -> Option<Source> {
    let [current, legacy] = PAIRS.map(|[endpoint, secret]| {
        let secret = fields.named(secret, |text| Ok(Secret::new(text.to_owned())))?;
        Some(Legacy { endpoint: fields.named(endpoint, values::http_url)?, secret })
    });
    match current {
        Some(Legacy { endpoint, .. }) => Some(Source::AppService { endpoint, legacy }),
        None => legacy.map(Source::Legacy),
    }
}

fn entra(fields: &mut Fields, cloud: &Cloud, proof_name: &str, proof: fn(&str) -> Proof) -> Option<Source> {
    for name in [proof_name, "AZURE_TENANT_ID"] {
        if !fields.vars.has(name) {
            fields.errors.push(format!("{name} is not set, and this identity source needs it"));
        }
    }
    let authority = fields.named("AZURE_AUTHORITY_HOST", |host| {
        values::trusted_url(&if host.contains("://") { host.to_owned() } else { format!("https://{host}") })
    });
    let tenant = fields.named("AZURE_TENANT_ID", values::id);
    let proof = fields.named(proof_name, |text| Ok(proof(text)));
    Some(Source::Entra(Entra {
        authority: authority.or_else(|| cloud.authority.parse().ok())?,
        tenant: tenant?,
        proof: proof?,
    }))
}

fn no_identity(fields: &Fields, site: &Site) -> String {
    let vars = fields.vars;
    let mut halves = PAIRS.iter().flat_map(|[a, b]| [(a, b), (b, a)]);
    let half = halves.find(|(set, unset)| vars.has(set) && !vars.has(unset));
    let detail = half.map(|(set, unset)| format!(" ({set} is set, but {unset} is not)")).unwrap_or_default();
    format!(
        "no managed identity is assigned to this app{detail}. Assign one, which restarts the app: {}",
        site.command("identity assign")
    )
}
