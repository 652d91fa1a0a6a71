"""The README leads to the whole manual."""

from tests.manual.pages import PAGES


def test_its_table_lists_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"](docs/{page.name}) |" not in readme.read_text()] == []
