use super::*;

fn load(bytes: &[u8]) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weir.yaml");
    std::fs::write(&path, bytes).unwrap();
    let prefix = format!("{}/", folder.path().display());
    Settings::read(&path).map_err(|error| format!("{error:#}").replace(&prefix, ""))
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = "# größe\nsensor:\n  threads: 3\nmemory:\n  limit: 1MiB\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{clean}").encode_utf16().flat_map(unit).collect::<Vec<_>>()
    };
    let forms = [
        format!("\u{feff}{clean}").into_bytes(),
        clean.replace('\n', "\r\n").into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace(' ', "\u{a0}").into_bytes(),
        clean.chars().map(|character| character as u8).collect(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("%YAML 1.1\n---\n{clean}flow:\n").into_bytes(),
        clean.replace('3', "\"3\"").into_bytes(),
        b"sensor.threads: 3\nmemory: {limit: 1048576}".to_vec(),
    ];
    for form in forms {
        let config = load(&form).unwrap().config;
        assert_eq!(config.sensor.threads.map(usize::from), Some(3));
        assert_eq!(config.memory.limit, Some(ByteSize::mib(1)));
    }
}

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    let cases = [
        (
            "\nmemory:\n  limt: 1\n",
            "weir.yaml:3: unknown key `memory.limt`; did you mean `memory.limit`?",
        ),
        ("\nthreads: 2\n", "weir.yaml:2: unknown key `threads`; did you mean `sensor.threads`?"),
        ("\n\nmemroy.limit: 2\n", "weir.yaml:3: unknown key `memroy`; did you mean `memory`?"),
        (
            "memory:\n  colour: 1\n",
            "weir.yaml:2: unknown key `memory.colour`; the keys there are limit",
        ),
        (
            "sensor:\n  threads: 0\n",
            "weir.yaml:2: sensor.threads: expected a whole number above 0, not integer `0`",
        ),
        (
            "overrides:\n  sensor:\n    link:\n      kynd: device\n",
            "weir.yaml:4: overrides.sensor: unknown key `link.kynd`; did you mean `link.kind`?",
        ),
        ("sensor:\n\tthreads: 1\n", "weir.yaml:2: YAML is indented with spaces, not tabs"),
        ("dispatch: “static”\n", "cannot read weir.yaml: line 1 has a curly quote; use \" or '"),
        (
            "dispatch: fast\n",
            "weir.yaml:1: dispatch: `fast` is not one of static, flow-concurrent, conservative, optimistic",
        ),
    ];
    for (text, message) in cases {
        assert_eq!(load(text.as_bytes()).unwrap_err(), message);
    }
}

#[test]
fn set_overrides_one_key_and_keeps_the_others() {
    let mut settings = load(b"sensor:\n  threads: 3\n  priority: 5\n").unwrap();
    settings.set("sensor.threads", "2").unwrap();
    settings.set("sensor.cpus", "0,1").unwrap();
    assert!(settings.set("sensor.threads", "many").is_err());
    let sensor = settings.config.sensor;
    assert_eq!((sensor.threads.map(usize::from), sensor.priority), (Some(2), Some(5)));
    assert_eq!(sensor.cpus, [0, 1]);
}

#[test]
fn an_override_holds_for_its_service_alone_and_yields_to_set() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "link: {port: 1, mtu: 900}\noverrides: {sensor: {link.port: 2, link: {poll: yes}}}";
    std::fs::write(&file, text).unwrap();
    let mut args = Args { config: Some(file.path().into()), set: Vec::new() };
    let link = |args: &Args, service| {
        let link = args.load_for(service).unwrap().config.link;
        (link.port, link.mtu, link.poll)
    };
    assert_eq!(link(&args, Service::Sensor), (2, Some(900), true));
    assert_eq!(link(&args, Service::Balancer), (1, Some(900), false));
    assert!(!args.load().unwrap().to_yaml().contains("overrides"), "a lab's nodes would get them");
    args.set.push(("link.port".into(), "3".into()));
    assert_eq!(link(&args, Service::Sensor), (3, Some(900), true));
}

#[test]
fn child_processes_get_exactly_the_same_settings() {
    let mut settings = Settings::default();
    settings.set("memory.limit", "1000001").unwrap();
    let child = load(settings.to_yaml().as_bytes()).unwrap();
    assert_eq!(child.config.memory.limit, Some(ByteSize(1_000_001)));
}

#[test]
fn the_shipped_file_holds_the_defaults_and_each_of_its_examples_is_valid() {
    let shipped = include_str!("../../../deploy/weir.yaml");
    let as_value =
        |text: &str| serde_yaml_ng::to_value(load(text.as_bytes()).unwrap().config).unwrap();
    assert_eq!(as_value(shipped), *document::DEFAULTS);
    let is_example = |line: &str| {
        line.trim_start().strip_prefix('#').is_some_and(|rest| rest.starts_with(char::is_lowercase))
    };
    let enable =
        |line: &str| if is_example(line) { line.replacen('#', "", 1) } else { line.to_owned() };
    assert_ne!(
        as_value(&shipped.lines().map(enable).collect::<Vec<_>>().join("\n")),
        *document::DEFAULTS
    );
}

#[test]
fn the_manual_lists_every_key_with_its_default() {
    let rows = include_str!("../../../docs/configuration.md").lines().filter_map(|line| {
        let (key, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        Some((key, rest.split_once(" | ")?.0))
    });
    let mut documented = Vec::new();
    for (key, default) in rows {
        let mut settings = Settings::default();
        settings.set(key, if default == "unset" { "" } else { default.trim_matches('`') }).unwrap();
        let is_default = serde_yaml_ng::to_value(settings.config).unwrap() == *document::DEFAULTS;
        assert!(is_default, "docs/configuration.md: the default of {key} is not {default}");
        documented.push(key);
    }
    let mut keys = Vec::new();
    explain::list_keys(&document::DEFAULTS, "", &mut keys);
    let is_section = |key: &str| keys.iter().any(|other| other.starts_with(&format!("{key}.")));
    let is_documented =
        |key: &str| documented.iter().any(|row| key == *row || key.starts_with(&format!("{row}.")));
    let missing: Vec<_> =
        keys.iter().filter(|key| !is_section(key) && !is_documented(key)).collect();
    assert!(missing.is_empty(), "docs/configuration.md lacks {missing:?}");
}
