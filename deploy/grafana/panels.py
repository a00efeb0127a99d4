"""The few kinds of panel that the dashboards use, on Grafana's Foundation SDK."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    Panel,
    Threshold,
    ThresholdsMode,
)

# The uids are those in provisioning/datasources.
PROMETHEUS = options.DataSourceRef(type_val="prometheus", uid="weir-prometheus")
POSTGRES = options.DataSourceRef(type_val="grafana-postgresql-datasource", uid="weir-postgres")

PanelBuilder = Builder[Panel]


class Sql(Dataquery, Builder[Dataquery]):
    """A PostgreSQL query, for which the SDK has no builder."""

    def __init__(self, sql: str) -> None:
        self.sql = " ".join(sql.split())

    def build(self) -> Dataquery:
        return self

    def to_json(self) -> dict[str, object]:
        return {"refId": "A", "editorMode": "code", "format": "table", "rawQuery": True, "rawSql": self.sql}


def _queries(legends: dict[str, str], instant: bool = False) -> list[Builder[Dataquery]]:
    queries: list[Builder[Dataquery]] = []
    for letter, (legend, expr) in zip(ascii_uppercase, legends.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expr).legend_format(legend)
        queries.append(query.instant() if instant else query.range())
    return queries


def _colours(base: str, *above: Threshold) -> dashboard.ThresholdsConfig:
    return dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps([Threshold(color=base), *above])


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def figure(title: str, unit: str, expr: str, about: str = "", alarm: bool = False) -> stat.Panel:
    """One number. With `alarm` it is green at zero and red above."""
    colours = _colours("green", Threshold(value=1, color="red")) if alarm else _colours("text")
    panel = stat.Panel().title(title).description(about).unit(unit).span(4).height(4)
    panel = panel.thresholds(colours).reduce_options(_last_value()).graph_mode(options.BigValueGraphMode.NONE)
    return panel.datasource(PROMETHEUS).targets(_queries({title: expr}, instant=True))


def label(title: str, legend: str, expr: str) -> stat.Panel:
    """The name of a series instead of its value."""
    panel = figure(title, "none", expr).text_mode(options.BigValueTextMode.NAME)
    return panel.targets(_queries({legend: expr}, instant=True))


def graph(title: str, unit: str, series: dict[str, str], about: str = "", stacked: bool = False) -> timeseries.Panel:
    """Series over time, given as legend: query."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    stacking = options.StackingMode.NORMAL if stacked else options.StackingMode.NONE
    panel = timeseries.Panel().title(title).description(about).unit(unit).min(0).span(8).height(8)
    panel = panel.legend(legend.display_mode(options.LegendDisplayMode.LIST))
    panel = panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    panel = panel.stacking(common.StackingConfig().mode(stacking)).fill_opacity(40 if stacked else 0)
    return panel.show_points(options.VisibilityMode.NEVER).datasource(PROMETHEUS).targets(_queries(series))


def bars(title: str, unit: str, legend: str, expr: str, about: str = "") -> bargauge.Panel:
    """One bar for each series."""
    panel = bargauge.Panel().title(title).description(about).unit(unit).min(0).span(8).height(6)
    panel = panel.orientation(options.VizOrientation.HORIZONTAL).display_mode(options.BarGaugeDisplayMode.BASIC)
    panel = panel.thresholds(_colours("blue")).reduce_options(_last_value())
    # Without this, a lone bar loses its name.
    panel = panel.display_name("${__series.name}")
    return panel.datasource(PROMETHEUS).targets(_queries({legend: expr}, instant=True))


def rows(title: str, sql: str, span: int, height: int = 9) -> table.Panel:
    """The result of a query of the alert table."""
    return table.Panel().title(title).span(span).height(height).datasource(POSTGRES).with_target(Sql(sql))


def board(name: str, about: str, sections: dict[str, list[PanelBuilder]]) -> dashboard.Dashboard:
    """A dashboard with a row for each section, and links to the others."""
    links = dashboard.DashboardLink("weir").type(DashboardLinkType.DASHBOARDS).tags(["weir"]).keep_time(True)
    # The SDK puts every link into a menu that Grafana 12 may not show, and has no setter for that.
    links.build().placement = None  # type: ignore[assignment]
    result = dashboard.Dashboard(name).uid(f"weir-{name.lower()}").description(about).tags(["weir"]).link(links)
    result = result.time("now-15m", "now").refresh("5s").tooltip(DashboardCursorSync.CROSSHAIR)
    for title, panels in sections.items():
        result = result.with_row(dashboard.Row(title))
        for panel in panels:
            result = result.with_panel(panel)
    return result
