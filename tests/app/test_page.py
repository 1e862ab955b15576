"""report.html in a real browser."""

import pytest
from pages import opened
from sweeps import HOSTILE, results

CHART = "Chart.getChart(document.querySelector('#curves canvas'))"


def column(page, number):
    return page.locator(f"#ranking tbody td:nth-child({number})").all_inner_texts()


def test_sorting_and_filtering(browser, swept):
    with opened(browser, swept.sweep_dir) as page:
        assert column(page, 2) == [row["trial"] for row in results(swept.sweep_dir)]
        by_batch = page.locator("#ranking th button", has_text="batch_size")
        by_batch.click()
        assert column(page, 6) == ["6"] * 3 + ["12"] * 3
        by_batch.click()
        assert column(page, 6) == ["12"] * 3 + ["6"] * 3
        page.fill("#filter", "finished lr=3e-3")
        assert column(page, 5) == ["0.003"] * 2
        assert page.evaluate(f"{CHART}.data.datasets.length") == 2


def test_curves_by_tokens_on_a_log_scale_with_hover(browser, swept):
    worst = results(swept.sweep_dir)[-1]
    with opened(browser, swept.sweep_dir) as page:
        page.select_option("#y", "validation.loss")
        page.select_option("#x", "tokens")
        page.check("#log-y")
        assert page.evaluate(f"{CHART}.scales.y.type") == "logarithmic"
        last = page.evaluate(f"{CHART}.data.datasets[5].data.at(-1)")
        assert last == pytest.approx(
            {"x": int(worst["train.tokens"]), "y": float(worst["validation.loss"])}, rel=1e-4
        )
        point = page.evaluate(f"{CHART}.getDatasetMeta(5).data.at(-1).getCenterPoint()")
        page.hover("#curves canvas", position={"x": point["x"] - 1, "y": point["y"] + 1})
        page.locator("#hovered", has_text=worst["trial"]).wait_for()


def test_the_heat_map_and_the_effects(browser, swept):
    rows = results(swept.sweep_dir)
    rows.sort(key=lambda row: (float(row["optimizer.lr"]), int(row["train.batch_size"])))
    with opened(browser, swept.sweep_dir) as page:
        cells = [float(text) for text in page.locator("#heat td").all_inner_texts()]
        assert cells == pytest.approx(
            [float(row["validation.bits_per_byte"]) for row in rows], rel=1e-4
        )
        assert page.locator("#effects h3").all_inner_texts() == ["optimizer.lr", "train.batch_size"]
        assert page.locator("#resources canvas").count() == 2


def test_text_stays_text(browser, hostile):
    with opened(browser, hostile.sweep_dir) as page:
        assert set(page.locator("#samples strong").all_text_contents()) == set(HOSTILE)
        assert page.locator("img").count() == 0
        assert page.locator("#seeds tbody tr").count() == 2


def test_a_run_has_its_page_too(browser, finished):
    with opened(browser, finished.run_dir) as page:
        assert "finished at step 60" in page.inner_text("#headline")
        assert page.evaluate(f"{CHART}.data.datasets[0].data.length") == 60
        assert "optimizer.lr\t0.005" in page.inner_text("#settings")


def test_dark_and_light_on_a_narrow_screen(browser, swept):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with opened(browser, swept.sweep_dir, **phone) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert brightness() < 50
        page.click("#theme")
        assert brightness() > 200


def test_the_legend_and_the_units(browser, swept):
    with opened(browser, swept.sweep_dir) as page:
        legend = [
            " ".join(text.split()) for text in page.locator("#legend > span").all_inner_texts()
        ]
        assert legend == [
            f"optimizer.lr={row['optimizer.lr']} train.batch_size={row['train.batch_size']}"
            for row in results(swept.sweep_dir)
        ]
        assert page.locator("#figures .note").all_inner_texts()[-2:] == [
            "tokens/s",
            "peak memory, GiB",
        ]


def test_the_best_score_so_far_and_what_mattered(browser, swept):
    rows = results(swept.sweep_dir)
    rows.sort(key=lambda row: (-float(row["optimizer.lr"]), int(row["train.batch_size"])))
    scores = [float(row["validation.bits_per_byte"]) for row in rows]
    with opened(browser, swept.sweep_dir) as page:
        best, importance = page.eval_on_selector_all(
            "#search canvas", "all => all.map((one) => Chart.getChart(one).data.datasets[0].data)"
        )
    assert best == [{"x": count, "y": min(scores[:count])} for count in range(1, 7)]
    assert [bar["y"] for bar in importance] == ["optimizer.lr", "train.batch_size"]
    assert importance[0]["x"] > 0.5 > importance[1]["x"]
