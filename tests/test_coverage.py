"""How much of Suricata 8's language weir has: its keywords, and the rules that it ships."""

import json
import re
from pathlib import Path

import probes
from conftest import finish, need, read_events

SHIPPED = Path("/opt/suricata8/etc/suricata/rules")
# These describe a rule or advise the matcher, so nothing can miss them. Other tests check their effect.
NO_TESTS = {"sid", "gid", "rev", "msg", "priority", "classtype", "reference", "metadata", "target"}


def every_probe():
    return [probe for module in probes.modules() for probe in probes.of(module)]


def names_in(rules):
    options = (option for rule in rules for option in re.findall(r"((?:\\.|[^;])+);", rule))
    return {option.partition(":")[0].strip() for option in options}


def test_suricatas_keywords_are_listed_and_each_has_a_hit_and_a_near_miss(weir):
    need("suricata8")
    theirs = set(re.findall(r"^- (\S+)", finish(["suricata8", "--list-keywords"]).stdout, re.MULTILINE))
    common = theirs & set(json.loads(finish([weir, "rules", "keywords", "--json"]).stdout))
    print(f"{len(common)} of {len(theirs)}; missing: {sorted(theirs - common)}")
    hit = names_in(rule for probe in every_probe() for rule in probe.hit)
    missed = names_in(rule for probe in every_probe() for rule in probe.miss)
    assert (sorted(common - NO_TESTS - hit), sorted(common - NO_TESTS - missed)) == ([], [])
    assert len(common) >= 380


def test_the_rules_that_suricata_ships_load_and_fire(weir, shared, tmp_path):
    need("suricata8")
    text = "".join(file.read_text() for file in sorted(SHIPPED.glob("*.rules"))).replace("\\\n", "")
    shipped = {int(re.search(r"sid: ?(\d+)", line)[1]): line for line in text.splitlines() if line.startswith("alert")}
    rules = tmp_path / "shipped.rules"
    # So that the rules that only count are seen too.
    rules.write_text(re.sub(r"(flowbits: ?)?noalert;|threshold:[^;]*;", "", "\n".join(shipped.values())))
    fired = set()
    for index, probe in enumerate(every_probe()):
        if any(name.endswith(("-event", "-csum")) for name in names_in(probe.hit)):
            folder = tmp_path / str(index)
            done = finish([weir, "scan", "--threads=1", "-S", rules, *probe.lay_out(shared, folder)])
            assert done.returncode == 0, done.stderr
            fired |= {event["alert"]["signature_id"] for event in read_events(folder / "eve.json") if "alert" in event}
    silent = [re.search(r'msg:"(.*?)"', line)[1] for sid, line in shipped.items() if sid not in fired]
    print(f"{len(fired)} of {len(shipped)} fire; silent:", *silent, sep="\n")
    assert len(fired) >= 0.95 * len(shipped)
