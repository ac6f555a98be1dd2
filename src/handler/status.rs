//! `GET /api/status`.

use actix_web::{HttpResponse, web};

use crate::tick::{App, Outcome};

pub async fn status(app: web::Data<App>) -> HttpResponse {
    match app.stored().await {
        Ok((state, _)) => HttpResponse::Ok().json(state.report),
        Err((Outcome::BadSettings, report)) => HttpResponse::InternalServerError().json(report),
        Err((_, report)) => HttpResponse::ServiceUnavailable().json(report),
    }
}
