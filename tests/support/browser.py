"""Helpers for tests that drive the console in a browser."""

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}
MARKUP = '</textarea><img src=x onerror="document.title=1"><script>document.title=1</script> **b** {{ 7*7 }}'


def find_card(page, text):
    return page.locator("article", has_text=text)


def click_text(container, label):
    container.get_by_text(label, exact=True).click()


def fits_viewport(page):
    return page.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")
