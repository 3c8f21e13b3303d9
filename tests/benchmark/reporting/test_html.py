import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from helpers import NAMES

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
TABLE = "#table-leaderboard-recola-test-raters-4"
PLACE = "train_corpus == test_corpus == 'recola' and raters == 4 and target == 'arousal'"


@pytest.fixture(scope="module")
def page(folder, tmp_path_factory):
    """The page, alone in a folder. It must raise no error, open no dialog and ask for no other file."""
    address = tmp_path_factory.mktemp("page").joinpath("report.html")
    shutil.copy(folder / "report.html", address)
    events = []
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet).new_page()
        for kind in ("pageerror", "dialog", "console", "request"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(address.as_uri())
        yield page
    assert events == [address.as_uri()]


def methods(page):
    cells = page.locator(f"{TABLE} tbody.rows").first.locator("tr > th:first-child").all_text_contents()
    return [cell.rstrip(" ‡§") for cell in cells]


def test_names_stay_text_and_keep_their_colour(page):
    assert set(NAMES) <= set(methods(page))
    pairs = page.eval_on_selector_all(
        ".swatch", "all => all.map(e => [e.parentNode.textContent, e.style.background])"
    )
    pairs = [(name.rstrip(" ‡§"), colour) for name, colour in pairs]
    assert len(set(pairs)) == len(dict(pairs)) == len(set(dict(pairs).values()))


@pytest.mark.parametrize(
    ("metric", "cost"), [("ccc_mean", "-mean"), ("nll", "mean"), ("coverage_90", "abs(mean - 0.9)")]
)
def test_a_click_sorts_the_best_first_and_a_second_reverses(page, folder, metric, cost):
    summary = pd.read_csv(folder / "summary.csv").query(f"{PLACE} and metric == '{metric}'")
    costs = dict(zip(summary["method"].str.lstrip("'"), summary.eval(cost).round(9), strict=True))
    for reverse in (False, True):
        page.locator(TABLE).get_by_role("button", name=metric).click()
        *scored, last = methods(page)
        assert [costs[method] for method in scored] == sorted(costs.values(), reverse=reverse)
        assert last == "broken (failed)"


def test_the_matrix_shows_the_tests_of_the_csv_file(page, folder):
    page.select_option("#place", label="recola, test partition, raters=4: arousal")
    page.select_option("#metric", label="nll ↓")
    tests = pd.read_csv(folder / "significance.csv").query(
        f"{PLACE} and metric == 'nll' and p_adjusted < 0.05"
    )
    pair = "c => [c.parentNode.cells[0].textContent, matrix.rows[0].cells[c.cellIndex].textContent]"
    won = page.eval_on_selector_all("#matrix .win", f"all => all.map({pair})")
    assert sorted(won) == sorted(
        tests[["method_a", "method_b"]].map(lambda name: name.lstrip("'")).values.tolist()
    )
    assert won
    page.select_option("#show", "difference")
    assert "[" in page.locator("#matrix .win").first.text_content()


def test_intervals_take_the_place_of_deviations(page):
    cell = page.locator(f"{TABLE} td[data-value]").first
    assert "±" in cell.inner_text()
    page.check("#intervals")
    assert ("±" in cell.inner_text(), "[" in cell.inner_text()) == (False, True)


@pytest.mark.parametrize("width", [360, 1400])
def test_the_page_fits_the_window_and_shows_every_figure(page, folder, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert widths == [1400] * len(list(folder.glob("figures/*.png")))
