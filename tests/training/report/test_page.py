import pytest

from tests.builders.browser import open_page
from tests.builders.results import HOSTILE


@pytest.fixture(scope="module")
def opened(hostile_report):
    with open_page(hostile_report) as opened:
        yield opened


def test_the_page_asks_for_nothing_and_shows_its_figures(opened):
    widths = opened.page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 4 and all(widths)
    assert (opened.requests, opened.errors) == ([], [])


def test_hostile_names_and_transcripts_stay_text(opened):
    assert opened.page.title() == "affectflow report"
    assert opened.page.locator("script, td *:not(small, sup), h2 *").count() == 0
    for table in ("complete", "suspects", "notes"):
        cells = opened.page.locator(f"figure[id^=table-][id*='-{table}-'] td").all_text_contents()
        assert set(HOSTILE[:3]) <= set(cells)


def test_every_link_of_the_contents_has_its_heading(opened):
    found = opened.page.evaluate("[...document.links].map(link => !!document.querySelector(link.hash))")
    assert found and all(found)


def test_a_folded_table_opens_on_a_click(opened):
    table = opened.page.locator("figure[id*='-fits-'] table")
    assert not table.is_visible()
    opened.page.get_by_text("Each seed and fold", exact=True).click()
    assert table.is_visible()


@pytest.mark.parametrize("width", [1400, 400])
def test_wide_tables_scroll_and_the_page_does_not(opened, width):
    opened.page.set_viewport_size({"width": width, "height": 900})
    assert opened.page.evaluate("document.documentElement.scrollWidth") <= width


def test_no_name_leads_a_file_out_of_its_folder(hostile_report):
    report = hostile_report.parent
    assert {path.parent for path in report.rglob("*.*")} == {report, report / "tables", report / "figures"}
