import re
import shutil
import subprocess
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from aspectgraph.report.render import write_page
from aspectgraph.report.summarization import summarize_reviews
from aspectgraph.report.workbook import write_workbook
from report_helpers import build_prediction_table, build_shop_table, repeat_review

MARKUP = "</script><img src=x onerror=window.injected=1>\"'{count}"
FORMULA = '=HYPERLINK("x")'
ASTRAL_TEXT = "😀𠮷，快递太慢"  # the first two characters take two UTF-16 code units each


@pytest.fixture(scope="module")
def summary():
    return summarize_reviews(build_shop_table())


@pytest.fixture(scope="module")
def markup_summary():
    reviews = [
        {"text": ASTRAL_TEXT + MARKUP, "product": MARKUP},
        {"text": f"{FORMULA}屏幕模糊", "product": FORMULA},
        {"text": "<r>屏幕清晰</r>", "product": "007"},
    ]
    table = build_prediction_table(reviews)
    table.loc[table["aspect"] == "功能", "aspect"] = f"{FORMULA}{MARKUP}"
    return summarize_reviews(table)


@pytest.fixture
def open_page(browser, tmp_path):
    """A function that opens a summary's page. The page must raise no error and load nothing."""
    path = tmp_path / "out.html"
    requested_urls, page_errors = [], []

    def open_summary(summary, **page_options):
        write_page(summary, path, "en")
        page = browser.new_page(offline=True, **page_options)
        page.on("request", lambda request: requested_urls.append(request.url))
        page.on("pageerror", lambda error: page_errors.append(error))
        page.goto(path.as_uri())
        return page

    yield open_summary
    assert set(requested_urls) == {path.as_uri()}
    assert page_errors == []


def render_html(summary, directory):
    write_page(summary, directory / "out.html", "en")
    return (directory / "out.html").read_text()


def load_workbook(summary, directory, language="en"):
    write_workbook(summary, directory / "out.xlsx", language)
    return openpyxl.load_workbook(directory / "out.xlsx")


def read_ranking(page):
    return [" ".join(text.split()) for text in page.locator("#ranking tbody").all_inner_texts()]


def test_page_leads_with_change_and_states_association(summary, tmp_path):
    html = render_html(summary, tmp_path)
    findings = re.findall("<li>([^<]*)", html)
    assert findings[0].startswith(
        "Performance → 电池 worsened most in 2026-04: complaints rose from 2.0% to 20.0%"
    )
    assert findings[1] == "Delivery draws the most complaints: 90 reviews, 15.0% of all."
    assert "are 3.0 stars lower" in findings[2]
    assert "This is an association" in html.partition("<dialog")[0]


def test_page_states_excluded_rows_and_unused_column(tmp_path):
    reviews = repeat_review(3, "快递太慢", 用户名="甲", 日期="01/02/2026") + repeat_review(1, "无")
    html = render_html(summarize_reviews(build_prediction_table(reviews)), tmp_path)
    assert "1 of 4 rows are counted. 3 were set aside: 1 placeholders or blank; 2 repeats" in html
    assert "The column 日期 was not used, because its dates could be day/month" in html


def test_trend_draws_rates_on_one_scale_with_gap(tmp_path):
    reviews = []
    for month, complaint_count, size in [(1, 2, 3), (2, 4, 9), (4, 6, 100)]:
        reviews += repeat_review(complaint_count, "快递太慢", date=f"2026-0{month}-01")
        reviews += repeat_review(size - complaint_count, "还没拆", date=f"2026-0{month}-01")
    html = render_html(summarize_reviews(build_prediction_table(reviews)), tmp_path)
    baseline, _, top = map(float, re.findall(r'class="grid" d="M0 ([\d.]+)', html))
    top_percent = int(re.findall(r">(\d+)%</text>", html)[-1])
    positions = map(float, re.findall(r'cy="([\d.]+)', html))
    percents = [round(top_percent * (baseline - y) / (baseline - top)) for y in positions]
    assert percents == [67, 44, 6]
    assert html.count('class="line"') == 1  # from January to February


def test_workbook_has_typed_cells_filters_and_charts(summary, tmp_path):
    workbook = load_workbook(summary, tmp_path, language="zh")
    overview_name, *table_names, _ = workbook.sheetnames
    assert table_names == ["方面", "对象", "说法", "变化", "走势", "评分影响", "商品", "观点"]
    for name in table_names:
        assert workbook[name].freeze_panes == "A2"
        assert workbook[name].auto_filter.ref == workbook[name].dimensions
    assert len(workbook[overview_name]._charts) == 4
    assert ("计入的评论", 600, None) in workbook[overview_name].values
    _, *aspect_rows = workbook["方面"].values
    assert aspect_rows == [pytest.approx(row) for row in summary.aspects.itertuples(index=False)]
    first_opinion = dict(zip(*list(workbook["观点"].values)[:2], strict=True))
    assert [first_opinion[name] for name in ("日期", "评分", "倾向")] == [
        datetime(2026, 1, 15),
        2,
        "负面",
    ]


def test_outputs_keep_markup_and_formulas_as_text(markup_summary, tmp_path):
    assert "<img" not in render_html(markup_summary, tmp_path)
    workbook = load_workbook(markup_summary, tmp_path)
    cells = [cell for sheet in workbook for row in sheet.iter_rows() for cell in row]
    assert "f" not in {cell.data_type for cell in cells}
    assert {*markup_summary.reviews["text"], FORMULA, "007"} <= {cell.value for cell in cells}


def test_command_writes_no_other_column(run_cli):
    private_cells = {"订单号": "order-9917", "用户名": "buyer-9917", "phone": "13800009917"}
    review = {"评论": "就是快递太慢", "日期": "2026-01-05", **private_cells}
    pd.DataFrame([review]).to_csv("in.csv", index=False)

    run_cli("report in.csv -m MODEL -o out.html")
    run_cli("report in.csv -m MODEL -o out.xlsx")

    with zipfile.ZipFile("out.xlsx") as archive:
        workbook_xml = "".join(archive.read(name).decode() for name in archive.namelist())
    for output in (Path("out.html").read_text(), workbook_xml):
        assert "就是快递太慢" in output
        assert not any(cell in output for cell in private_cells.values())


def test_prediction_table_gives_same_figures_as_its_reviews(run_cli, analyzer):
    reviews = pd.DataFrame({"评论": ["果子很甜，就是快递太慢", "快递太慢", "快递太慢", "无"]})
    reviews.assign(商品=list("ABBA"), 评分=[4, 2, 1, 5]).to_csv("in.csv", index=False)
    run_cli("predict in.csv -m MODEL -o predicted.xlsx")

    expected, actual = summarize_reviews("in.csv", analyzer), summarize_reviews("predicted.xlsx")

    assert len(actual.reviews) == 3
    for name in ("overview", "aspects", "phrases", "products", "reviews"):
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name))


@pytest.mark.parametrize("text", ["", "无关的一句话"])
def test_outputs_accept_reviews_without_opinions(text, tmp_path):
    reviews = [{"text": text, "date": f"2026-0{n}-01", "stars": n, "shop": n} for n in (1, 2)]
    summary = summarize_reviews(build_prediction_table(reviews))
    assert "<li>No complaint was found." in render_html(summary, tmp_path)
    assert load_workbook(summary, tmp_path)["Aspects"].max_row == 1


@pytest.mark.slow
def test_page_expands_aspect_into_terms_phrases_and_reviews(open_page, summary):
    page = open_page(summary)

    page.click(".toggle:text('Performance')")
    assert page.locator(".term-name").all_inner_texts() == ["电池 48 reviews", "屏幕 78 reviews"]
    page.click(".term .phrase:has-text('模糊')")
    assert page.locator("mark").all_inner_texts() == ["屏幕模糊"] * 30

    for selector, expected_title in [
        ("#changes [data-term] .rates", "电池 · negative · 2026-04 · 40"),
        ("#trend [role=button] >> nth=0", "Performance · negative · 2026-01 · 14"),
        ("#products article button:has-text('Delivery')", "Delivery · negative · B · 90"),
    ]:
        page.keyboard.press("Escape")
        page.click(selector)
        assert page.inner_text("dialog h2").endswith(f"{expected_title} reviews")
    assert page.locator("mark").count() == 50
    page.click("#more")
    assert page.locator("mark").count() == 90
    assert page.locator("#more").is_hidden()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "query"),
    [
        ("periods", "2026-04", "date == '2026-04-15'"),
        ("product", "B", "product == 'B'"),
        ("rating", "rating 2", "stars == 2"),
        ("search", "屏幕", "text.str.contains('屏幕')"),
    ],
)
def test_page_filter_gives_same_figures_as_python(open_page, summary, name, value, query):
    expected_ranking = read_ranking(open_page(summarize_reviews(build_shop_table().query(query))))
    page = open_page(summary)
    unfiltered_ranking = read_ranking(page)
    control = page.locator(f"[name={name}]")
    set_filter = control.fill if name == "search" else control.select_option

    set_filter(value)
    assert read_ranking(page) == expected_ranking != unfiltered_ranking

    set_filter("")
    assert read_ranking(page) == unfiltered_ranking


@pytest.mark.slow
def test_page_shows_markup_as_text(open_page, markup_summary):
    page = open_page(markup_summary)
    page.fill("[name=search]", "<IMG src=x onerror=window.injected=1>\"'{")
    page.click("#selection")
    assert page.locator("dialog .text").all_inner_texts() == [ASTRAL_TEXT + MARKUP]
    assert page.locator("mark").all_inner_texts() == ["快递太慢"]
    assert page.locator("img").count() == 0


@pytest.mark.slow
def test_page_fits_phone_and_prints_without_controls(open_page, summary):
    page = open_page(summary, viewport={"width": 360, "height": 640})
    page.click(".toggle >> nth=0")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(media="print")
    assert page.locator("#filters").is_hidden()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="requires LibreOffice")
def test_libreoffice_reads_workbook(summary, tmp_path):
    write_workbook(summary, tmp_path / "out.xlsx", "en")
    profile_option = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile_option, "--headless", "--convert-to", "fods", "out.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    document = (tmp_path / "out.fods").read_text()
    assert document.count("<chart:chart ") == 4
    assert 'office:date-value="2026-04-15"' in document
