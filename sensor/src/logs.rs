//! A sensor's way to its log destination.

use std::path::Path;

use weir_logs::{Config, Counts, Courier, Line, News, Shipper, Spool};
use weir_proto::{LogAck, LogBatch};
use weir_transport::{LogLine, LogNews};

use crate::ServiceError;

/// `host` goes into the records that do not pass through the controller.
pub fn start(
    config: &Config,
    host: &str,
    controller: LogLine,
    state_dir: &Path,
) -> Result<Shipper, ServiceError> {
    let line: Box<dyn Line> = match Courier::direct(config, host)? {
        Some(courier) => Box::new(courier),
        None => Box::new(ToController(controller)),
    };
    let spool = Spool::new(state_dir.join("log-spool"), config.spool_limit.as_u64());
    Ok(Shipper::start(config, line, Some(spool))?)
}

struct ToController(LogLine);

impl Line for ToController {
    fn send(&mut self, batch: LogBatch) {
        self.0.send(batch);
    }

    fn news(&mut self) -> Option<News> {
        Some(match self.0.news()? {
            LogNews::Ack(ack) => News::Ack(ack, Counts::new()),
            LogNews::Fault(fault) => {
                News::Ack(LogAck { fault, ..LogAck::default() }, Counts::new())
            }
            LogNews::NewController => News::Reconnected,
        })
    }
}
