"""What every report must do in a browser: on paper, on a phone, and for a screen reader."""

import re

A4 = {"width": 680, "height": 1010}  # in CSS pixels, inside margins of 15 mm
PHONE = {"width": 360, "height": 740}
RIGHT_EDGES = "all => all.map(e => Math.round(e.getBoundingClientRect().right))"


def check_captions(page):
    labels = page.locator("main > figure figcaption b").all_inner_texts()
    for kind in ("Figure", "Table"):
        numbers = [label for label in labels if label.startswith(kind)]
        assert numbers == [f"{kind} {n}." for n in range(1, len(numbers) + 1)]
    for figure in page.locator("figure.image").all():
        caption = figure.locator("figcaption").inner_text().split(". ", 1)[1]
        assert caption.split() == figure.locator("img").get_attribute("alt").split()
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", page.inner_text("time"))


def check_paper(page):
    page.emulate_media(media="print")
    page.set_viewport_size(A4)
    assert max(page.eval_on_selector_all("main *:not(math *)", RIGHT_EDGES)) <= A4["width"]
    styles = "all => all.map(e => [getComputedStyle(e).breakInside, e.offsetHeight])"
    for breaks, height in page.eval_on_selector_all("figure.image", styles):
        assert breaks == "avoid" and height <= A4["height"]
    sizes = "all => all.map(e => parseFloat(getComputedStyle(e).fontSize))"
    assert min(page.eval_on_selector_all("table", sizes), default=8) >= 7  # about 5 points
    page.emulate_media(media="screen")


def check_phone(page):
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    for image in page.locator("figure img").all():
        image.click()
        assert image.bounding_box()["width"] == int(image.get_attribute("width"))
    for table in page.locator("figure.table .scroll").all():
        table.evaluate("box => box.scrollLeft = box.scrollWidth")
        name = table.locator("tr > :first-child").first.bounding_box()
        assert name["x"] >= 0 and name["x"] + name["width"] < 0.75 * PHONE["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def check_report(page, path):
    page.goto(path.as_uri())
    check_captions(page)
    check_paper(page)
    check_phone(page)
