"""The page on which an owner runs a concierge with no terminal."""

from playwright.sync_api import expect

from tests.support.browser import MARKUP, fits_the_screen, open_with_key

SHEET = ["Haircut: £20", "Beard trim: £9", f"Shave: £14 {MARKUP}"]


def stored(gateway, name):
    return gateway.send(f"/v1/concierge/{name}").json


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_from_a_file_and_text_to_a_snippet_on_a_phone(phone, gateway):
    page = phone
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_with_key(page, gateway, "concierge#+")
    page.get_by_label("Files").set_input_files(
        {"name": "menu.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.4 torn"}
    )
    press(page, "Make the sheet")
    expect(page.locator("#source-note.error")).to_contain_text("menu.pdf")
    prices = "Item;Price\nTea;2 €\nScone;3 €\n".encode("cp1252")
    page.get_by_label("Files").set_input_files(
        {"name": "prices.csv", "mimeType": "text/csv", "buffer": prices}
    )
    page.get_by_label("paste text").fill("Parking: free")
    press(page, "Make the sheet")
    sheet = page.get_by_label("The sheet's lines")
    expect(page.get_by_text("3 lines, not saved")).to_be_visible()
    sheet.fill(sheet.input_value().replace("3 €", "4 €"))
    page.get_by_label("Name").fill("cafe")
    assert gateway.send("/v1/concierge/cafe").status == 404
    press(page, "Save the sheet")

    page.get_by_label("A question", exact=True).last.fill("Scone")
    page.keyboard.press("Enter")
    expect(page.locator("#reply .fact")).to_contain_text("4 €")
    page.get_by_role("textbox", name="Allowed sites").fill("*.cafe.example")
    press(page, "Save the sites")
    expect(page.locator("#sites-note.error")).to_contain_text("is not an origin")
    page.get_by_role("textbox", name="Allowed sites").fill("Cafe.example\nhttp://b.example/menu?x")
    press(page, "Save the sites")
    expect(page.get_by_text("Saved: 2 sites.")).to_be_visible()
    assert stored(gateway, "cafe")["origins"] == ["https://cafe.example", "http://b.example"]
    press(page, "Copy the snippet")
    expect(page.get_by_text("Copied.")).to_be_visible()
    tag = f'<script src="{gateway.url}/widget.js" data-concierge="cafe" async></script>'
    assert page.evaluate("navigator.clipboard.readText()") == tag
    assert fits_the_screen(page) and page.url.endswith("#cafe")


def test_unanswered_questions_are_linked_answered_and_dismissed(page, gateway):
    path = "/v1/concierge/barber"
    gateway.send(path, {"facts": SHEET}, method="PUT")
    for question in ("Goatee?", "Whiskers?", "Parking?", "Wifi? <img alt=y>"):
        assert gateway.send(f"{path}/ask", {"question": question}).json["status"] == "not_found"
    gateway.send(f"{path}/suggest", {"question": "Whiskers?", "line": SHEET[2]})
    open_with_key(page, gateway, "concierge#barber")

    def opened(question):
        item = page.locator("#unanswered > details", has_text=question)
        item.locator("summary").press("Enter")
        return item

    opened("Whiskers?").get_by_role("button", name="Chosen by a visitor").click()
    expect(page.get_by_text("1 linked question")).to_be_visible()
    opened("Goatee?").get_by_role("textbox").fill("beard")
    page.keyboard.type("\n\n")
    expect(page.get_by_text("2 linked questions")).to_be_visible()
    opened("Parking?").get_by_role("textbox").fill("Car park: free")
    page.keyboard.type("\n\n")
    expect(page.get_by_text("3 linked questions")).to_be_visible()
    press(opened("Wifi?"), "Dismiss")
    expect(page.locator("#unanswered > details")).to_have_count(0)

    links = {each["question"]: each["line"] for each in stored(gateway, "barber")["links"]}
    assert links == {"Whiskers?": SHEET[2], "Goatee?": SHEET[1], "Parking?": "Car park: free"}
    assert gateway.send(f"{path}/unanswered").json["data"] == []
    expect(page.get_by_label("The sheet's lines")).to_have_value(
        "\n".join([*SHEET, "Car park: free"])
    )
    assert page.locator("main img, main b").count() == 0


def test_an_edit_survives_a_failure_and_undoes_none_made_elsewhere(page, gateway):
    path = "/v1/concierge/shared"
    gateway.send(path, {"facts": ["Tea: 2 €", "Cake: 3 €"]}, method="PUT")
    open_with_key(page, gateway, "concierge#shared")
    page.get_by_label("The sheet's lines").fill("Tea: 5 €\nCake: 3 €")
    gateway.send(path, {"facts": ["Tea: 2 €", "Cake: 6 €"]}, method="PUT")
    press(page, "Save the sheet")
    expect(page.get_by_text("changed elsewhere")).to_be_visible()
    page.route(
        f"**{path}",
        lambda route: route.abort() if route.request.method == "PUT" else route.fallback(),
    )
    press(page, "Save the sheet")
    expect(page.get_by_text("The server did not answer.")).to_be_visible()
    page.unroute_all()
    press(page, "Save the sheet")
    expect(page.get_by_text("Saved. Visitors get")).to_be_visible()
    assert stored(gateway, "shared")["facts"] == ["Tea: 5 €", "Cake: 6 €"]
