//! A node's HTTP server: `/metrics` for Prometheus, `/health`, `/ready`, and `/targets` on a controller.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use hyper::{Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};

use crate::Error;

const CONNECTIONS: usize = 32;
const CONNECTION_TIME: Duration = Duration::from_secs(5);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

struct Pages {
    registry: Registry,
    trouble: Option<String>,
    is_ready: bool,
    targets: Option<String>,
}

/// Stops serving when dropped.
pub struct Metrics {
    address: SocketAddr,
    pages: Arc<Mutex<Pages>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Metrics {
    /// For a process that is no node of a cluster.
    pub fn listen(address: SocketAddr, registry: Registry) -> Result<Self, Error> {
        let refused = |error: std::io::Error| Error::Listen {
            address: address.to_string(),
            cause: error.to_string(),
        };
        let listener = std::net::TcpListener::bind(address).map_err(refused)?;
        Self::serve(listener, address.ip(), registry).inspect(|metrics| metrics.set_ready(true))
    }

    pub(crate) fn serve(
        listener: std::net::TcpListener,
        advertised: IpAddr,
        registry: Registry,
    ) -> Result<Self, Error> {
        let address = SocketAddr::new(advertised, listener.local_addr()?.port());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let pages =
            Arc::new(Mutex::new(Pages { registry, trouble: None, is_ready: false, targets: None }));
        let (stop, stopped) = oneshot::channel();
        let serving = accept(listener, pages.clone());
        let thread = std::thread::Builder::new().name("metrics".into()).spawn(move || {
            runtime.spawn(serving);
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { address, pages, running: Some((stop, thread)) })
    }

    /// Where other hosts find it.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A node starts healthy.
    pub fn set_health(&self, health: Result<(), String>) {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner).trouble = health.err();
    }

    /// Whether the node has taken up its work, whatever its faults. It starts as not ready.
    pub fn set_ready(&self, is_ready: bool) {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner).is_ready = is_ready;
    }

    /// The JSON of Prometheus' HTTP service discovery.
    pub fn set_targets(&self, json: String) {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner).targets = Some(json);
    }
}

impl Drop for Metrics {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, pages: Arc<Mutex<Pages>>) {
    let seats = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely out of file descriptors; trying at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let pages = pages.clone();
        let service = hyper::service::service_fn(move |request| {
            let pages = pages.lock().unwrap_or_else(PoisonError::into_inner);
            std::future::ready(Ok::<_, Infallible>(pages.render(request.uri().path())))
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        let connection = http.keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            let _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
            drop(seat);
        });
    }
}

impl Pages {
    fn render(&self, path: &str) -> Response<String> {
        const TEXT: &str = "text/plain; charset=utf-8";
        let (status, kind, body) = match (path, &self.trouble, &self.targets) {
            ("/metrics", ..) => {
                let mut text = String::new();
                match prometheus_client::encoding::text::encode(&mut text, &self.registry) {
                    Ok(()) => (StatusCode::OK, OPEN_METRICS, text),
                    Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
                }
            }
            ("/health", None, _) => (StatusCode::OK, TEXT, "ok\n".into()),
            ("/health", Some(why), _) => {
                (StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{why}\n"))
            }
            ("/ready", ..) if self.is_ready => (StatusCode::OK, TEXT, "ok\n".into()),
            ("/ready", ..) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, "not ready\n".into()),
            ("/targets", _, Some(json)) => (StatusCode::OK, "application/json", json.clone()),
            _ => (StatusCode::NOT_FOUND, TEXT, "try /metrics or /health\n".into()),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(kind));
        response
    }
}
