"""Writes the Grafana dashboards as JSON: `python deploy/grafana/dashboards.py [DIR]`."""

import sys
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from panels import PanelBuilder, bars, board, figure, graph, label, rows


def rate(counter: str, by: str = "") -> str:
    grouping = f" by ({by}) " if by else ""
    return f"sum{grouping}(rate({counter}[$__rate_interval]))"


def growth(counter: str) -> str:
    return f"round(sum(increase({counter}[$__range])))"


BITS = f"8 * {rate('weir_balancer_received_bytes_total')}"
PACKETS = rate("weir_balancer_received_packets_total")
MEMORY = "sum by ({}) (weir_sensor_memory_bytes)"
# These are the recording rules in prometheus/rules.yml.
LOAD = "node:weir_sensor_load:ratio"
DROPS = "hop_reason:weir_dropped_packets:rate"


def cluster() -> Dashboard:
    dropped = growth('weir_cluster_dropped_packets_total{reason!~"filtered|duplicate"}')
    dropped += " + " + growth("weir_balancer_missed_packets_total")
    overview: list[PanelBuilder] = [
        figure("Traffic", "bps", BITS),
        figure("Sensors", "none", "max(weir_sensors)"),
        label("Policy", "{{policy}}", "max by (policy) (weir_plan_info)"),
        figure("Busiest sensor", "percentunit", f"max({LOAD})", "The share of its threads' time that it works."),
        figure("Dropped packets", "short", dropped, "Over the shown time.", alarm=True),
        figure(
            "Degraded",
            "short",
            growth("weir_cluster_degraded_total"),
            "While this and the drops are zero, the alerts are exactly those of a single sensor.",
            alarm=True,
        ),
    ]
    hops = {
        "received by balancers": PACKETS,
        "sent to sensors": rate("weir_balancer_sent_packets_total"),
        "received by sensors": rate("weir_sensor_received_packets_total"),
        "inspected": rate("weir_sensor_inspected_packets_total"),
    }
    links = {
        "tapped": BITS,
        "sent to sensors": f"8 * {rate('weir_balancer_link_bytes_total')}",
        "saved by trimming": f"8 * {rate('weir_balancer_trimmed_bytes_total')}",
    }
    traffic: list[PanelBuilder] = [
        graph(
            "Packets at each hop", "pps", hops, "With R rule shards, each packet is sent and inspected R times."
        ).span(12),
        graph("Traffic on the links", "bps", links, "Flows whose payload no rule reads are trimmed to headers.").span(
            12
        ),
        graph("Packets by sensor", "pps", {"{{node}}": rate("weir_sensor_inspected_packets_total", "node")}).span(12),
        graph("Traffic by sensor", "bps", {"{{node}}": f"8 * {rate('weir_sensor_received_bytes_total', 'node')}"}).span(
            12
        ),
    ]
    load: list[PanelBuilder] = [
        graph("Load by sensor", "percentunit", {"{{node}}": LOAD}),
        graph(
            "Busy cores by kind of work",
            "none",
            {"{{work}}": rate("weir_sensor_busy_seconds_total", "work")},
            "Splitting rules divides only the work of rules, and repeats the fixed work.",
            stacked=True,
        ),
        graph("Queued packets", "short", {"{{node}}": "sum by (node) (weir_sensor_queued_packets)"}),
        graph("Memory by component", "bytes", {"{{component}}": MEMORY.format("component")}, stacked=True),
        graph("Memory by sensor", "bytes", {"{{node}}": MEMORY.format("node")}),
        graph("Open flows", "short", {"{{node}}": "sum by (node) (weir_sensor_flows)"}),
    ]
    loss: list[PanelBuilder] = [
        graph("Drops by hop and reason", "pps", {"{{hop}}: {{reason}}": DROPS}),
        graph("Drops by sensor", "pps", {"{{node}}": rate("weir_sensor_dropped_packets_total", "node")}),
        graph("Degraded", "ops", {"{{reason}}": rate("weir_cluster_degraded_total", "reason")}),
        graph("Load level", "none", {"{{node}}": "max by (node) (weir_sensor_load_level)"}, "Above 0, work is shed."),
        graph("Hits not yet stored", "bytes", {"{{node}}": "sum by (node) (weir_sensor_spooled_bytes)"}),
        graph("Nodes that answer", "none", {"{{role}}": 'sum by (role) (up{job="weir"})'}),
    ]
    shape = {"flow groups": "max(weir_plan_groups)", "rule shards": "max(weir_plan_shards)"}
    plan: list[PanelBuilder] = [
        graph("Shape of the plan", "none", shape).span(6).decimals(0),
        graph("Epoch", "none", {"epoch": "max(weir_plan_epoch)"}, "Each step is a new plan.").span(6).decimals(0),
        graph("Buckets by sensor", "none", {"{{node}}": "sum by (node) (weir_sensor_buckets)"}).span(6),
        graph("Buckets moved", "none", {"so far": "max(weir_buckets_moved_total)"}).span(6),
    ]
    sections = {"Now": overview, "Traffic": traffic, "Load and memory": load, "Loss": loss, "Plan": plan}
    return board("Cluster", "Traffic, load, loss and the plan.", sections)


# A replayed capture keeps its old times, so the table is read by when a row arrived.
SHOWN = "FROM weir_alerts WHERE $__timeFilter(inserted)"


def top(title: str, columns: str, span: int) -> PanelBuilder:
    groups = ", ".join(str(place + 1) for place in range(columns.count(",") + 1))
    sql = f"SELECT {columns}, count(*) AS alerts {SHOWN} GROUP BY {groups} ORDER BY alerts DESC LIMIT 10"
    return rows(title, sql, span)


def alerts() -> Dashboard:
    by_severity = {"severity {{severity}}": rate("weir_alerts_total", "severity")}
    latest = f"""
        SELECT time, severity, sid::text, signature, proto, host(src_ip) AS source, src_port::text,
            host(dest_ip) AS destination, dest_port::text, app_proto, host AS sensor
        {SHOWN} ORDER BY inserted DESC, id DESC LIMIT 200"""
    sections: dict[str, list[PanelBuilder]] = {
        "Rate": [
            figure("Alerts", "short", growth("weir_alerts_total"), "Over the shown time.").height(8),
            graph("Alerts a second", "ops", by_severity, stacked=True).span(20),
        ],
        "Most frequent": [
            top("Signatures", "signature, sid::text, severity", 12),
            top("Sources", "host(src_ip) AS source", 6),
            top("Destinations", "host(dest_ip) AS destination", 6),
        ],
        "Latest": [rows("Latest alerts", latest, 24, 14)],
        "Delivery": [
            graph("Hits that wait for their turn", "short", {"held": "max(weir_collector_held_hits)"}),
            graph("Records not yet written", "short", {"{{output}}": "max by (output) (weir_output_behind)"}),
            graph("Size of the store", "bytes", {"store": "max(weir_store_bytes)"}),
        ],
    }
    return board("Alerts", "What the cluster has found.", sections)


def logs() -> Dashboard:
    made, written, lost = (f"weir_cluster_logs_{fate}_total" for fate in ("made", "written", "lost"))
    sections: dict[str, list[PanelBuilder]] = {
        "Now": [
            figure("Records a second", "ops", rate(made)).span(6),
            figure("Waiting", "short", "sum(weir_cluster_logs_waiting)", "Made, and not yet written.").span(6),
            figure("Lost", "short", growth(lost), "Over the shown time.", alarm=True).span(6),
            figure("Sensors whose destination fails", "none", "sum(1 - weir_sensor_logs_up)", alarm=True).span(6),
        ],
        "Records": [
            graph("Records by type", "ops", {"{{type}}": rate(made, "type")}, stacked=True),
            graph("Made and written", "ops", {"made": rate(made), "written": rate(written)}),
            graph("Records by sensor", "ops", {"{{node}}": rate("weir_sensor_logs_made_total", "node")}),
        ],
        "Backlog and losses": [
            graph("Waiting by type", "short", {"{{type}}": "sum by (type) (weir_cluster_logs_waiting)"}, stacked=True),
            graph(
                "Backlog by sensor",
                "bytes",
                {"{{node}}": "sum by (node) (weir_sensor_logs_backlog_bytes)"},
                "Records are lost once it fills logs.memory and logs.spool_limit.",
            ),
            graph("Lost by type", "ops", {"{{type}}": rate(lost, "type")}, stacked=True),
        ],
    }
    return board("Logs", "Protocol, file and flow records, on their way to the destination.", sections)


def policies() -> Dashboard:
    figures = [
        ("Busiest sensor's load", "percentunit", "busiest_load", "Lower leaves room for more traffic."),
        ("Busy cores", "none", "busy_cores", "Summed over the sensors."),
        ("Imbalance", "none", "imbalance", "The busiest sensor's load over the mean; 1 is even."),
        ("Traffic", "bps", "traffic_bits", "Compare policies only under the same traffic."),
        ("Traffic to sensors", "bps", "link_bits", "Each rule shard gets its own copy."),
        ("Memory of the largest sensor", "bytes", "largest_memory_bytes", ""),
        ("Drops", "pps", "drops", ""),
        ("Degraded", "ops", "degraded", ""),
        ("Alerts", "ops", "alerts", "Under the same traffic, every policy gives the same."),
    ]
    means: list[PanelBuilder] = []
    graphs: list[PanelBuilder] = []
    for title, unit, name, about in figures:
        series = f"policy:weir_{name}:value"
        means.append(bars(title, unit, "{{policy}}", f"avg_over_time({series}[$__range])", about))
        graphs.append(graph(title, unit, {"{{policy}}": series}, about))
    sections = {"Mean while each policy was in force": means, "Over time": graphs}
    return board("Policies", "Run `weir policy NAME`, wait a minute, and compare.", sections)


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("dashboards")
    for make in cluster, alerts, logs, policies:
        dashboard = make().build()
        for number, panel in enumerate(dashboard.panels or [], start=1):
            panel.id_val = number
        text = JSONEncoder(sort_keys=True, separators=(",", ":")).encode(dashboard)
        # A panel to a line keeps the files short and their changes readable.
        (folder / f"{make.__name__}.json").write_text(text.replace('},{"datasource"', '},\n{"datasource"') + "\n")


if __name__ == "__main__":
    main()
