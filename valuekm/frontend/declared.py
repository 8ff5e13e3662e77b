"""The analyses. The command line, the magics, the explorer and the reports go by this list."""

from valuekm.core.options import OPTIONS, Option
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.curves import Compared, ValueCurves
from valuekm.frontend.sources import LOGS, SUBJECTS

ANALYSES: dict[str, Analysis] = {}


def register(*analyses: Analysis) -> None:
    """Offer analyses through every front end."""
    for analysis in analyses:
        ANALYSES[analysis.name] = analysis
        if not isinstance(analysis.function, str):  # the table has all the options of ours
            OPTIONS.update(analysis.own_options() | OPTIONS)


def every_option() -> dict[str, Option]:
    """`OPTIONS`, with their defaults and choices. This imports every analysis."""
    options = dict(OPTIONS)
    for analysis in reversed(ANALYSES.values()):
        options |= analysis.options
    return options


register(
    Compared(
        "survival",
        "vk.kaplan_meier",
        takes=SUBJECTS,
        controls=("by", "control", "horizon", "adjust"),
        page="valuekm.results.pages.survival:SurvivalPage",
        result="curves",
        label="Curves",
        magic="km",
        purpose="Kaplan-Meier curves. With --control or --horizon, their comparison.",
        example="trial --time days --event died --by arm",
    ),
    ValueCurves(
        "value",
        "vk.value_kaplan_meier",
        takes=LOGS,
        controls=("curve", "method", "gross", "after", "by", "control", "horizon"),
        only_with={
            "gross": ("curve", ("revenue_retention",)),
            # Money and a share cannot have one axis.
            "after": (
                "curve",
                (None, "value_kaplan_meier", "revenue_retention", "customer_retention"),
            ),
        },
        page="valuekm.results.pages.retention:RetentionPage",
        result="curves",
        label="Curves",
        magic="vkm",
        template="retention",
        purpose="Value curves from orders, subscriptions or a Panel. With --control or --horizon, "
        "their comparison.",
        example="orders --customer id --date date --value amount",
    ),
    Analysis(
        "experiment",
        "vk.experiment",
        takes=("times", "values", *LOGS),
        controls=("arm", "control", "horizon", "cost", "by", "adjust", "guardrails", "subgroups"),
        from_origin=True,
        to_horizon=True,
        page="valuekm.results.pages.experiment:ExperimentPage",
        result="comparison",
        label="A/B test",
        also_magic="vkm",
        purpose="With --arm, the verdict of an A/B test or a randomised trial.",
        example="users --arm arm --control A --value spend --guardrails unsubscribed=lower",
    ),
    Analysis(
        "uplift",
        "vk.uplift",
        takes=("times", "values", *LOGS),
        controls=("arm", "control", "treated", "horizon", "cost", "features", "model", "k"),
        from_origin=True,
        to_horizon=True,
        first_horizon="median",
        only_with={"k": ("model", ("knn",)), "estimator": ("model", ("two-model",))},
        page="valuekm.results.pages.uplift:UpliftPage",
        example="trial --time days --event died --arm rx --control Obs --features age,sex "
        "--horizon 1826",
    ),
    Analysis(
        "bridge",
        "vk.bridge",
        takes=LOGS,
        controls=("by", "lag", "window"),
        page="valuekm.results.pages.bridge:BridgePage",
        result="bridge",
        label="Revenue bridge",
        example="orders --customer id --date date --value amount --by plan",
    ),
    Analysis(
        "forecast",
        "vk.forecast",
        takes=LOGS,
        controls=("horizon", "by", "cac", "margin"),
        page="valuekm.results.pages.forecast:ForecastPage",
        example="orders --customer id --date date --value amount --horizon 6 --cac 40",
    ),
    Analysis(
        "cox",
        "vk.cox",
        takes=SUBJECTS,
        controls=("features", "strata"),
        page="valuekm.results.pages.cox:CoxPage",
        label="Cox regression",
        example="trial --time days --event died --features rx,age,nodes",
    ),
    Analysis(
        "plan",
        "vk.plan",
        takes=("values", *LOGS),
        controls=("effect", "customers", "horizon", "arms", "power", "adjust", "traffic"),
        to_horizon=True,
        page="valuekm.results.pages.plan:PlanPage",
        result="plan",
        label="Plan a test",
        example="orders --customer id --date date --value amount --effect 5% --horizon 3",
    ),
)
