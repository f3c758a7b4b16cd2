"""The HTML report: whole for any history, and right in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest

from koil.evaluation import backtest
from tests.evaluation.histories import FEATURES, detector, payments
from tests.samples import ring

pytest.importorskip("matplotlib")

MARKUP = """</script><img src=x onerror="window.ran=1">{{7*7}}$x$"""
SECTIONS = "answer review periods calibration delays mattered moved samples method"


@pytest.fixture(scope="module")
def result():
    """Every name and value that a user brings is markup."""
    frame = payments(4500)
    frame.loc[3000:, "amount"] *= 3
    for name in ("ref", "terminal", "note"):
        frame[name] = "<b>" + frame[name] + "</b>"
    names = {name: MARKUP + name for name in ("amount", "terminal", "old")}
    reports = frame.loc[frame["fraud"] == 1, ["ref", "reported"]]
    reports.loc[-1] = "<i>stranger</i>", frame["time"][0]
    return backtest(
        detector(),
        frame[[*FEATURES, "ref", "old"]].rename(columns=names),
        ids="ref",
        labels=reports,
        label_time="reported",
        amount=names["amount"],
        against=names["old"],
        review="5/day",
    )


@pytest.fixture(scope="module")
def path(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    result.to_html(path)
    return path


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, path):
    """The report, which must ask for nothing but itself and raise no complaint."""
    with browser.new_context(offline=True) as context:
        page, heard = context.new_page(), []
        page.on("request", lambda request: heard.append(request.url))
        page.on("console", lambda message: heard.append(message.text))
        page.on("pageerror", heard.append)
        page.goto(path.as_uri())
        yield page
        assert heard == [path.as_uri()]


def shown(page, key):
    return page.locator(f'[data-figure="{key}"]').first.inner_text()


def test_it_opens_with_the_answer_and_has_every_section(page, result, path):
    assert result.summary()["answer"].startswith(page.inner_text("h1"))
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => each.id)")
    assert len(ids) == len(set(ids))
    assert [id for id in ids if id in SECTIONS.split()] == SECTIONS.split()
    assert "by week" in page.inner_text("#periods h2")
    assert page.locator("figure svg").count() == 6
    assert page.locator(".sample").count() >= 6
    assert path.stat().st_size < 300_000


def test_the_control_gives_the_figures_of_each_capacity(page, result):
    marker, seen = page.locator("svg .marker").first, []
    for key in ("Shift", "ArrowRight", "End", "Home"):
        page.press("#capacity", key)
        summary = result.summary(review=shown(page, "capacity"))
        assert shown(page, "alerts") == f"{summary['alerts']:,.0f}"
        for name in ("precision", "recall", "money_share"):
            for side, figures in [("koil", summary), ("against", summary["against"])]:
                percent = float(shown(page, f"{side}.{name}").rstrip("%"))
                assert percent == pytest.approx(100 * figures[name], abs=0.5)
        seen.append((shown(page, "capacity"), marker.bounding_box()["x"]))
    counts, places = zip(*seen, strict=True)
    assert counts == ("5 a day", "6 a day", "100 a day", "1 a day")
    assert places[3] < places[0] < places[1] < places[2]


def test_the_users_text_stays_text(page):
    assert page.evaluate("window.ran") is None
    assert page.locator("img, b, i").count() == 0
    assert page.locator("script").count() == 2
    for section, text in [
        ("answer", MARKUP + "old"),
        ("mattered", MARKUP + "terminal"),
        ("mattered", "<b>T000"),
        ("moved", MARKUP + "amount"),
        ("samples", "<b>P"),
        ("method", "<i>stranger</i>"),
    ]:
        assert text in page.inner_text(f"#{section}")


@pytest.mark.parametrize("width", [320, 1280])
def test_nothing_is_wider_than_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.click("summary")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_figures_need_no_script(browser, path, result):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        assert shown(page, "caught") == f"{result.summary()['caught']:,.0f}"


def _odd_histories():
    X, y = ring(300)
    yield "no clock", X, y, {"delay": 5}, "Performance by 20 events"
    yield "no case", X, 0 * y, {}, "nothing to measure"
    yield "one case", X, np.arange(300) == 250, {"against": X[:, 0] + 1}, "too few"
    yield "tiny", X[:8], [0, 1] * 4, {"review": "500/2rows"}, "No label came later"
    years = pd.DataFrame(X).assign(time=pd.date_range("1990", periods=300, freq="40D"))
    yield "decades", years, y, {"delay": "90d", "amount": 0 * y}, "Performance by year"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("history", [*_odd_histories()], ids=lambda history: history[0])
def test_any_history_has_a_report(history, tmp_path):
    _, X, y, options, words = history
    backtest(detector(), X, y, **options).to_html(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert words in text
    assert ">nan" not in text
