"""A running cluster of the first release is upgraded node by node. `make test-upgrade` builds it and runs this."""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from nodes import FLOWS, PACKETS, PINGS, RULES, nonzero, write_traffic
from sites import open_site

NEW_RULE = 'alert http any any -> any any (file.magic; content:"PDF"; sid:9;)\n'
OPENING, CLOSING = 4 * FLOWS, PACKETS - 4 * FLOWS


def stop(site, name):
    site.signal(name, signal.SIGTERM)
    assert site.processes.pop(name).wait(90) == 0


def replace_controller(site):
    stop(site, "controller")
    site.start("controller", "controller")
    site.until(lambda status: status["settled"], "the new controller")


def replace_sensor(site, old, new):
    site.start("sensor", new)
    site.until(lambda status: status["settled"] and new in names(status), new)
    stop(site, old)
    site.until(lambda status: status["settled"] and old not in names(status), f"{old} to leave")


def names(status):
    return {sensor["name"] for sensor in status["sensors"] if sensor["state"] == "active"}


def refuse_new_rules(site):
    (site.folder / "new.rules").write_text(RULES + NEW_RULE)
    push = site.ask("rules", "push", site.folder / "new.rules")
    assert push.returncode != 0 and "weir 0.1.0 cannot evaluate 1 of the rules" in push.stderr, push.stderr


@pytest.mark.parametrize("policy", ["flow-split", "rule-split"])
@pytest.mark.parametrize("order", ["controller sensors balancer", "balancer sensors controller"])
def test_no_alert_is_repeated_and_every_loss_is_counted(weir, tmp_path, order, policy):
    first, second = (write_traffic(tmp_path / f"{network}.pcap", network) for network in (10, 11))
    with open_site(Path(os.environ["RELEASE"]).resolve(), tmp_path) as site:
        site.config["controller"] = {"policy": policy}
        site.start_all()
        site.tap()
        site.send(first, 0, OPENING)
        site.weir, sent = weir, OPENING
        for role in order.split():
            end = sent + (CLOSING - OPENING) // 3
            if role == "balancer":
                # What passes a tap while no balancer runs cannot even be counted.
                site.until_accounted(sent)
                stop(site, "balancer")
                started = site.log("balancer").count("following plan")
                site.start("balancer", "balancer", "-i", "tap0")
                site.until(lambda _, n=started: site.log("balancer").count("following plan") > n, "the balancer")
            with site.sending(first, sent, end, pps=100):
                if role == "controller":
                    replace_controller(site)
                if role == "sensors":
                    replace_sensor(site, "sensor-1", "sensor-3")
                    if order.startswith("controller"):
                        refuse_new_rules(site)
                    replace_sensor(site, "sensor-2", "sensor-4")
            sent = end
        site.send(first, sent, PACKETS)
        upgraded = site.until_accounted(PACKETS)

        # From here on, open connections are handed over.
        site.send(second, 0, OPENING)
        with site.sending(second, OPENING, CLOSING, pps=500):
            replace_sensor(site, "sensor-3", "sensor-5")
        site.send(second, CLOSING, PACKETS)
        final = site.until_accounted(2 * PACKETS)
        site.until(lambda _: count(site)[3, "11"] == FLOWS, "the last alerts")
        alerts = count(site)

        assert max(Counter(map(identity, site.until_alerts(1))).values()) == 1
        assert nonzero(final["packets"]["dropped"]) == {}
        assert (alerts[4, "10"], alerts[5, "10"]) == (PINGS, PINGS // 7)
        assert {sid: alerts[sid, "11"] for sid in (1, 3, 4, 5)} == {1: FLOWS, 3: FLOWS, 4: PINGS, 5: PINGS // 7}
        lost = FLOWS - min(alerts[1, "10"], alerts[3, "10"])
        assert lost <= upgraded["degraded"]["picked_up_midstream"] and upgraded["degraded"]["handoff_lost"] > 0
        assert final["degraded"]["handoff_lost"] == upgraded["degraded"]["handoff_lost"]
        assert final["plan"]["settings"] and {sensor["version"] for sensor in final["sensors"]} != {"0.1.0"}
        assert site.ask("rules", "push", site.rules).returncode == 0


def identity(alert):
    return alert["alert"]["signature_id"], alert["src_ip"], alert["src_port"]


def count(site):
    """The alerts by sid and by the first byte of their source."""
    return Counter((sid, source.split(".")[0]) for sid, source, _ in map(identity, site.until_alerts(1)))
