"""How a sheet takes its owner's edits and its files' changes."""

import pytest

from reame_gateway.concierge.sheet import Sheet, Source

TEA, CAKE, OPEN, DOGS = "Tea: 2 €", "Cake: 4 €", "Info: We open at 9.", "Info: No dogs."
FILE = (TEA, CAKE, OPEN, DOGS)


@pytest.mark.parametrize(
    ("edited", "file", "merged"),
    [
        (["Tea: 3 €", CAKE], FILE, ["Tea: 3 €", CAKE]),
        (["Tea: 3 €", CAKE, "Pie: 5 €"], [TEA, "Cake: 6 €"], ["Tea: 3 €", "Cake: 6 €", "Pie: 5 €"]),
        (["Tea: 3 €", CAKE], ["Tea: free", CAKE], ["Tea: free", CAKE]),
        (["Tea: 3 €", CAKE], [CAKE], [CAKE, "Tea: 3 €"]),
        ([CAKE], [TEA, CAKE, "Pie: 5 €"], [CAKE, "Pie: 5 €"]),
        ([TEA, "Pie: 5 €"], [TEA, "Pie: 6 €"], [TEA, "Pie: 6 €"]),
        (
            ["Info: We open at 8.", DOGS],
            ["Info: We open at 7.", DOGS],
            ["Info: We open at 7.", DOGS],
        ),
        (
            [OPEN, "Info: Cash only."],
            [OPEN, "Info: No cats."],
            [OPEN, "Info: No cats.", "Info: Cash only."],
        ),
    ],
)
def test_edits_stay_until_the_file_changes_the_same_line(edited, file, merged):
    sheet = Sheet().with_source(Source(FILE, ())).with_facts(edited)
    for _restart in range(2):
        sheet = sheet.with_source(Source(tuple(file), ()))
        assert list(sheet.facts) == merged


def test_a_sheet_that_recorded_no_source_keeps_what_the_files_lack():
    stored = Sheet(("Tea: 3 €", "Menu – Cake: 4 €", "Pie: 5 €"), ("https://old.example",))
    merged = stored.with_source(Source((TEA, CAKE), ("https://new.example",)))
    assert merged.facts == ("Tea: 3 €", CAKE, "Pie: 5 €")
    assert merged.origins == ("https://new.example",)
    assert stored.with_source(Source((TEA,), ())).origins == stored.origins


def test_a_link_follows_its_line_and_no_other():
    sheet = Sheet(FILE).with_link("A cuppa?", TEA).with_link("When?", OPEN).with_link("Pets?", DOGS)
    sheet = sheet.with_facts([CAKE, "Info: We open at 10.", "Info: Cash only."])
    assert sheet.links == {"A cuppa?": TEA, "When?": "Info: We open at 10.", "Pets?": DOGS}
    assert sheet.with_facts(["Tea: free", CAKE]).links["A cuppa?"] == "Tea: free"


def test_old_prices_that_the_release_stored_are_left_out():
    stored = Sheet(("Cut: ~~25 €~~ 19 €", "Dye: ~~40 €~~", "Wash: ~5 €"))
    sheet = stored.with_link("A trim?", stored.facts[0]).without_struck_text()
    assert (sheet.facts, sheet.links) == (("Cut: 19 €", "Wash: ~5 €"), {"A trim?": "Cut: 19 €"})
