//! Writes `docs/settings.md` from the table, and checks that the page in the repository is that one.

use std::fmt::Write;

use super::setting::Setting;
use super::table::sections;

const INTRODUCTION: &str = "\
# Settings

<!-- Generated from src/config/table.rs by `UPDATE_DOCS=1 cargo test --lib config::page`. -->

Settings have Kafka's names and meanings. At start-up a flag beats a variable, which beats the file:

```sh
penstock serve --config server.properties
PENSTOCK_NUM_PARTITIONS=6 penstock serve
penstock serve --set num.partitions=6
```

- The file is a Java properties file in UTF-8, of at most 1 MiB. A Kafka `server.properties` for one node loads.
- At start-up and in `penstock topic`, a setting in milliseconds or bytes also takes a unit: `7d`, `90min`, `1GiB`, `50MB`.
- Kafka's settings that have no meaning here are listed once at start-up.
- An unknown name stops the start, with the nearest known one. A variable that names no setting is passed over.
- A security setting that cannot be honoured, such as a plug-in or Kerberos, stops the start.
- `listener.name.NAME.` before an `ssl.` or `sasl.` setting gives one listener its own value: see [security.md](security.md).

A value comes from the first of these that has one: the topic, the node's dynamic settings, the cluster's dynamic
defaults, the start-up settings, the default. *Live* marks the broker settings that can change while the node runs.
Every topic setting can. Where a setting has several broker names, the first that is set counts.
";

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for (title, settings) in sections() {
        writeln!(page, "\n## {title}\n\n| Broker | Topic | Default | Values | Live | Meaning |").unwrap();
        page += "| --- | --- | --- | --- | --- | --- |\n";
        page.extend(settings.iter().map(|setting| row(setting)));
    }
    page
}

fn row(setting: &Setting) -> String {
    let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
    let broker = Vec::from_iter(setting.broker_names().map(|alias| code(alias.name))).join(", ");
    let [topic, default] = [setting.topic, setting.default].map(|text| code(text.unwrap_or_default()));
    let live = if setting.dynamic && setting.broker.is_some() { "yes" } else { "" };
    format!("| {broker} | {topic} | {default} | {} | {live} | {} |\n", setting.kind.range(), setting.text)
}

#[test]
fn the_settings_page_matches_the_table() {
    // Tests run in the package's root.
    let path = "docs/settings.md";
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, page()).unwrap();
    }
    let current = std::fs::read_to_string(path).unwrap() == page();
    assert!(current, "{path} is stale: run `UPDATE_DOCS=1 cargo test --lib config::page`");
}
