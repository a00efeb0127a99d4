//! Takes from a MaxMind database the one thing that `geoip` asks: the country of each network.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;
use ipnet::IpNet;
use maxminddb::{PathElement, WithinOptions};

use super::{Reader, Result};
use crate::limits;
use crate::lists::{List, Networks, country_number};

pub fn read(reader: &mut Reader) -> Result<List> {
    let path = (reader.config.geoip_database.as_deref())
        .ok_or("it needs a MaxMind database; name one with rules.lists.geoip_database")?;
    let networks = countries(path).map_err(|reason| format!("{}: {reason}", path.display()))?;
    reader.admit(List::Networks(Arc::new(networks)))
}

fn countries(path: &Path) -> std::result::Result<Networks, Box<dyn Error>> {
    let file = fs::metadata(path)?;
    if !file.is_file() || file.len() > limits::FILE_BYTES {
        return Err(format!("not a file of at most {} MiB", limits::FILE_BYTES >> 20).into());
    }
    let database = maxminddb::Reader::open_readfile(path)
        .map_err(|error| format!("expected an unpacked .mmdb file ({error})"))?;
    // Networks without data count too: the tree of a damaged file can have loops.
    let all = database.networks(WithinOptions::default().include_networks_without_data())?;
    let (mut networks, mut by_record) = (Networks::default(), HashMap::new());
    for (count, found) in all.enumerate() {
        if count > limits::LIST_ENTRIES {
            return Err(format!("more than {} networks", limits::LIST_ENTRIES).into());
        }
        let found = found?;
        let Some(record) = found.offset() else { continue };
        if !by_record.contains_key(&record) {
            let code = found.decode_path::<&str>(&["country", "iso_code"].map(PathElement::Key))?;
            by_record.insert(record, code.and_then(country_number));
        }
        if let Some(country) = by_record[&record] {
            let network = found.network()?;
            networks.push(IpNet::new(network.network(), network.prefix())?, country);
        }
    }
    if by_record.values().all(Option::is_none) {
        return Err("it names no countries; use a Country or City database".into());
    }
    Ok(networks.shrink())
}
