"""A report.html in a real browser."""

import contextlib


@contextlib.contextmanager
def opened(browser, folder, **options):
    """The page may log nothing, open no dialog, and ask for nothing but itself."""
    page = browser.new_page(**options)
    complaints, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(str(what)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    yield page
    assert complaints == []
    assert requests == [page.url]
    page.close()
