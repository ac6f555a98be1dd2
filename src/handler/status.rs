//! The routes that only read: `/api/status`, `/api/metrics` and `/api/doctor`.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, Accept, Header};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, web};

use crate::doctor;
use crate::status::{Status, metrics, page};
use crate::tick::{App, Outcome};

pub async fn status(app: web::Data<App>, request: HttpRequest) -> HttpResponse {
    let (outcome, status) = Status::read(&app).await;
    if prefers(&request, &["text/html"]) {
        let mut response = answer(outcome);
        response.insert_header((
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
        ));
        return response.content_type("text/html; charset=utf-8").body(page::render(&status));
    }
    answer(outcome).json(status)
}

pub async fn metrics(app: web::Data<App>) -> HttpResponse {
    let (outcome, status) = Status::read(&app).await;
    answer(outcome).content_type("text/plain; version=0.0.4; charset=utf-8").body(metrics::render(&status))
}

/// Answers 200 even if checks fail, because the request itself worked. The body's `ok` gives the verdict.
pub async fn doctor(app: web::Data<App>, request: HttpRequest) -> HttpResponse {
    let findings = doctor::examine(&app, parameter(&request, "scaler").as_deref()).await;
    if prefers(&request, &["text/plain", "text/html"]) {
        return answer(Outcome::Fine).content_type("text/plain; charset=utf-8").body(findings.render(false) + "\n");
    }
    answer(Outcome::Fine).json(findings)
}

pub(super) fn parameter(request: &HttpRequest, name: &str) -> Option<String> {
    url::form_urlencoded::parse(request.query_string().as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into())
}

fn prefers(request: &HttpRequest, kinds: &[&str]) -> bool {
    Accept::parse(request).is_ok_and(|accept| kinds.contains(&accept.preference().essence_str()))
}

pub(super) fn answer(outcome: Outcome) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(match outcome {
        Outcome::Fine | Outcome::TooSoon => StatusCode::OK,
        Outcome::Failed => StatusCode::SERVICE_UNAVAILABLE,
        Outcome::BadSettings => StatusCode::INTERNAL_SERVER_ERROR,
    });
    // The URL may hold the function key, so it must not be cached or sent on as a referrer.
    response.insert_header((header::CACHE_CONTROL, "no-store")).insert_header((header::REFERRER_POLICY, "no-referrer"));
    response.insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    response
}
