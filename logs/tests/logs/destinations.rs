//! A shipper and its threads, writing to files and sockets. Redis and Kafka are in `tests/`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use weir_logs::{Config, Courier, Figures, Report, Shipper};

use super::{numbers, records};

fn config(settings: Value) -> Config {
    serde_json::from_value(settings).unwrap()
}

fn ship(settings: Value) -> Shipper {
    let config = config(settings);
    let courier = Courier::direct(&config, "a \"host\"").unwrap().unwrap();
    Shipper::start(&config, Box::new(courier), None).unwrap()
}

fn wait_for(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_file_gets_labelled_records_and_is_started_anew_once_it_is_moved() {
    let folder = tempfile::tempdir().unwrap();
    let (path, moved) = (folder.path().join("logs.json"), folder.path().join("logs.json.1"));
    std::fs::write(&path, "{\"torn").unwrap();
    let mut shipper = ship(json!({ "destination": "file", "file": { "path": path } }));
    shipper.push([records(0..900, 500)], true);
    wait_for(|| shipper.is_done());
    std::fs::rename(&path, &moved).unwrap();
    shipper.push([records(900..1000, 500)], true);
    wait_for(|| shipper.is_done());

    let [old, new] = [moved, path].map(|path| std::fs::read_to_string(path).unwrap());
    assert_eq!(numbers(new.as_bytes()), Vec::from_iter(900..1000));
    let lines = old.strip_prefix("{\"torn\n").unwrap().lines().chain(new.lines());
    let written: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(written.iter().all(|record| record["host"] == "a \"host\""));
    let ids: BTreeSet<_> = written.iter().map(|record| record["record_id"].as_str()).collect();
    assert_eq!((written.len(), ids.len()), (1000, 1000));
}

#[test]
fn a_socket_that_nobody_listens_on_is_reported_and_gets_all_once_somebody_does() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("eve.sock");
    let mut shipper = ship(json!({ "destination": "socket", "socket": { "path": path } }));
    shipper.push([records(0..2000, 500)], false);
    wait_for(|| shipper.progress().tally.fault.contains("eve.sock: No such file"));

    let (stream, _) = UnixListener::bind(&path).unwrap().accept().unwrap();
    let lines = BufReader::new(stream).lines().take(2000);
    let received: Vec<_> = lines.flat_map(|line| numbers(line.unwrap().as_bytes())).collect();
    assert_eq!(received, Vec::from_iter(0..2000));
    wait_for(|| shipper.progress().waiting == 0 && shipper.progress().tally.fault.is_empty());
}

#[test]
fn a_record_that_fits_no_datagram_is_counted_and_holds_up_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("eve.sock");
    let socket = UnixDatagram::bind(&path).unwrap();
    let mut shipper =
        ship(json!({ "destination": "socket", "socket": { "path": path, "kind": "unix_dgram" } }));
    shipper.push([records(0..1, 10), records(1..2, 16 << 20), records(2..3, 10)], true);
    for n in [0, 2] {
        let mut datagram = [0; 200];
        let length = socket.recv(&mut datagram).unwrap();
        assert_eq!(numbers(&datagram[..length]), [n]);
    }
    let report = Report::new(&shipper.close(Duration::from_secs(60)).tally);
    assert_eq!(report.total, Figures { made: 3, written: 2, waiting: 0, lost: 1 });
    assert_eq!(report.types["flow"].lost, 1);
}

#[test]
fn a_bad_setting_is_named_and_no_secret_is() {
    let kafka = |mut settings: Value| {
        settings["brokers"] = json!(["127.0.0.1:1"]);
        json!({ "destination": "kafka", "kafka": settings })
    };
    let cases = [
        (json!({ "destination": "file" }), "logs.file.path: it must be set"),
        (json!({ "destination": "kafka" }), "logs.kafka.brokers: it must be set"),
        (
            json!({ "destination": "redis", "redis": { "url": "http://:secret@127.0.0.1" } }),
            "logs.redis.url: expected redis://",
        ),
        (kafka(json!({ "topic": "{kind}" })), "logs.kafka.topic: expected"),
        (kafka(json!({ "user": "weir" })), "logs.kafka.password_file: it must be set"),
        (kafka(json!({ "ca_file": "/no/such.pem" })), "ssl.ca.location failed"),
        (kafka(json!({ "properties": ["sasl.pasword=secret"] })), "\"sasl.pasword\""),
    ];
    for (settings, expected) in cases {
        let message = config(settings).check().unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("secret"), "{message}");
    }
}
