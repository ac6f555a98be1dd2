//! Answers a Kubernetes readiness probe. A Deployment drops its unready pods first, so a pod that may hold a job is ready.

use std::net::SocketAddr;

use actix_web::{App, HttpResponse, HttpServer, web};

use super::duty::Duty;
use super::handshake::Phase;

/// Answers on every path until the process ends.
pub fn serve(address: SocketAddr, duty: Duty) -> std::io::Result<()> {
    let answer = async |duty: web::Data<Duty>| {
        let phase = duty.state().phase;
        let is_ready = matches!(phase, Phase::Working | Phase::Draining);
        if is_ready { HttpResponse::Ok() } else { HttpResponse::ServiceUnavailable() }.body(phase.word())
    };
    let duty = web::Data::new(duty);
    let server = HttpServer::new(move || App::new().app_data(duty.clone()).default_service(web::to(answer)));
    let server = server.workers(1).disable_signals().bind(address)?;
    tracing::info!(event = "listening", port = server.addrs().first().map(SocketAddr::port));
    tokio::spawn(server.run());
    Ok(())
}
