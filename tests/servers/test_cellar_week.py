"""A week of a 20-tank brewery and a day of a 75-tank harvest, in a real browser, with the mistakes that people make."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from cellars import DAY, Floor, brewery, harvest
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1300, "height": 850}}
VIEWS = ["/", "/cellar", "/cellar?view=cards", "/round", "/schedule", "/cooling", "/batches", "/brands", "/accuracy"]
VIEWS += ["/settings", "/setup", "/tanks", "/processes", "/process", "/people", "/account"]


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def line(page, section, tank_id):
    """A tank's line in one of Today's lists, or in the round."""
    scope = page.get_by_role("region", name=section) if section else page
    return scope.get_by_role("listitem").filter(has=page.get_by_text(tank_id, exact=True))


def diary(floor, tank_id):
    entries = floor.get(f"/tank?id={tank_id}").text.partition('id="entries"')[2]
    return " ".join(re.sub(r"<[^>]*>", " ", entries).split())


def type_round(page, floor, tank_ids):
    for tank_id in tank_ids:
        page.get_by_label(re.compile(f"^{tank_id} °(P|Bx)$")).fill(f"{floor.batches[tank_id].plato(floor.now):.1f}")


def faults(page):
    """Return axe-core's serious violations, and whether the page is wider than the screen."""
    found = Axe().run(page).response["violations"]
    serious = [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]
    is_too_wide = page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
    return [*serious, "too wide"] if is_too_wide else serious


def test_a_week_of_a_brewery(one_machine, browser):
    floor = Floor(one_machine, *brewery(), ended=24, capacity_kw=5)
    phone, office = floor.open(browser, **PHONE), floor.open(browser, **DESKTOP)
    by_hand = [tank_id for tank_id, batch in floor.batches.items() if not batch.has_float]

    # Monday. The stuck tank comes first. A task is done in one tap, and one that was tapped by mistake is undone.
    phone.goto("/")
    expect(phone.locator("#needs .callout").first).to_contain_text("FV7 Stuck?")
    button(phone.locator("#needs .callout").first, "Acknowledge").tap()
    expect(phone.locator("#needs")).to_contain_text("Seen, and not yet over")
    for tank_id in ("FV1", "FV13"):
        button(line(phone, "Overdue", tank_id), "Log it").tap()
        expect(line(phone, "Overdue", tank_id)).to_have_count(0)
    line(phone, None, "FV13").filter(has_text="Done: Dry hop").get_by_role("link", name="Correct or undo").tap()
    button(phone, "Withdraw").tap()
    phone.wait_for_url("**/tank*")
    phone.goto("/")
    expect(line(phone, "Overdue", "FV13")).to_contain_text("Dry hop (Citra)")
    assert "Added: dry hop (Citra)" in diary(floor, "FV1")

    # The round. One row has a slip, which is questioned, and the others are saved and marked.
    floor.wait(1, by_hand=False)
    phone.get_by_role("link", name="Start the round").tap()
    expect(line(phone, None, "FV3")).to_contain_text(re.compile(r"Last 7\.0 °P.*Expect [45]\.\d °P", re.DOTALL))
    type_round(phone, floor, by_hand)
    phone.get_by_label("FV2 °P").fill("24")
    button(phone, "Save the round").tap()
    expect(line(phone, None, "FV2")).to_contain_text("24.0 °P is far from the last")
    expect(phone.get_by_label("FV2 °P")).to_be_focused()
    expect(phone.get_by_label("FV3 °P")).to_have_value("")
    expect(phone.locator(".saved")).to_have_count(len(by_hand) - 1)
    phone.get_by_label("FV2 °P").fill("2,4")
    button(phone, "Save the round").tap()
    expect(phone.locator(".saved")).to_have_count(len(by_hand))
    assert diary(floor, "FV3").count("brewer Sample") == 1

    # Tuesday. There is no signal among the tanks, and the phone is put away before it has one again.
    floor.wait(24, by_hand=False)
    phone.reload()
    phone.context.set_offline(True)
    for some in (by_hand[:3], by_hand[3:]):
        type_round(phone, floor, some)
        button(phone, "Save the round").tap()
        expect(phone.get_by_label(f"{some[0]} °P")).to_have_value("")
    expect(phone.locator(".foot output")).to_contain_text("kept on this device")
    expect(phone.locator("#lost")).to_be_visible()
    phone.goto("about:blank")
    assert diary(floor, "FV3").count("brewer Sample") == 1
    phone.context.set_offline(False)
    phone.goto("/cellar")
    expect(phone.locator("#toast")).to_contain_text(f"Saved {len(by_hand) - 3} samples")
    expect(phone.locator("#unsent")).to_be_hidden()
    assert diary(floor, "FV3").count("brewer Sample") == 2

    # Wednesday. A brew is booked into a tank that will not be free, and then into one that is.
    floor.wait(24)
    office.goto("/schedule")
    office.get_by_text("Book a tank").click()
    for tank_id in ("FV10", "FV19"):
        office.get_by_role("combobox", name="Tank").select_option(tank_id)
        office.get_by_label("Needed").fill(f"{floor.now + DAY:%FT%H:%M}")
        for label, value in {"Planned brand": "Helles", "Planned OG": "11.5", "Planned size": "2000"}.items():
            office.get_by_label(label).fill(value)
        button(office, "Book it").click()
        expect(line(office, None, tank_id)).to_contain_text("to fill with 2,000 L of Helles")
    expect(office.locator(".callout", has_text="Clash")).to_have_text([re.compile("FV10 Clash.*9010", re.DOTALL)])
    button(line(office, None, "FV10"), "Cancel").click()
    expect(office.locator(".track .clash")).to_have_count(0)
    expect(office.get_by_role("row", name="Glycol")).to_contain_text("of 5 kW")
    office.goto("/")
    expect(line(office, "Tomorrow", "FV19")).to_contain_text("Fill with 2,000 L of Helles")

    # Thursday. The brew fills its booking, and a what-if is drawn where it is asked.
    floor.wait(24)
    phone.goto("/tank?id=FV19")
    for label, value in {"Batch": "9100", "Brand": "Helles", "Original gravity (°P)": "11.5"}.items():
        phone.get_by_label(label, exact=True).fill(value)
    button(phone, "Start the batch").tap()
    expect(button(phone, "Save the sample")).to_be_in_viewport()
    expect(phone.locator("#tasks")).to_contain_text("Spund at 4.0 °P")
    assert "to fill with" not in floor.get("/schedule").text
    phone.goto("/tank?id=FV10")
    phone.get_by_label("What if").fill("14")
    button(phone, "Ask").tap()
    expect(phone.get_by_text("At 14.0 °C, gravity would be")).to_be_in_viewport()
    expect(phone.locator("#chart .legendtext")).to_contain_text(["Earlier batches", "Forecast", "What if"])

    # Friday. Two finished tanks are crashed together, by keyboard alone, while the table goes on updating.
    office.goto("/cellar?text=harbour")
    for tank_id in ("FV4", "FV16"):
        office.get_by_role("checkbox", name=tank_id, exact=True).press("Space")
    floor.wait(24)
    expect(office.locator("#tally")).to_contain_text("Fri 8 May")
    expect(office.get_by_role("checkbox", name="FV16", exact=True)).to_be_focused()
    while office.evaluate("document.activeElement.textContent") != "Set the stage":
        office.keyboard.press("Tab")
    for key in ("Enter", "Tab", "C", "r", "Tab", "Enter"):
        office.keyboard.press(key)
    expect(office.locator("#toast")).to_contain_text("Set the stage of 2 tanks")
    expect(office.locator(".stage.crashing")).to_have_count(2)

    # Nobody samples at the weekend, so on Monday those values look stale, and the floats' do not.
    floor.wait(72, by_hand=False)
    office.goto("/cellar")
    expect(office.get_by_role("row", name="FV3 ").locator(".late").first).to_have_text("3 days ago")
    expect(office.get_by_role("row", name="FV5 ").locator(".stale")).to_have_count(0)
    office.goto("/")
    office.emulate_media(media="print")
    expect(line(office, "Overdue", "FV13")).to_be_visible()
    expect(office.get_by_role("button")).to_have_count(0)
    assert phone.errors == office.errors == []


def test_a_day_of_a_harvest(one_machine, browser):
    floor = Floor(one_machine, *harvest(), gravity_unit="brix")
    phone, office = floor.open(browser, **PHONE), floor.open(browser, **DESKTOP)
    phone.goto("/cellar")
    assert phone.evaluate("document.documentElement.scrollHeight") < 6_500 and not faults(phone)

    # The reds are found, sorted by their sugar, and sampled as a round of their own.
    phone.get_by_label("Find").fill("syrah")
    button(phone, "Filter").tap()
    phone.get_by_role("link", name="Gravity").tap()
    expect(phone.locator("th[aria-sort=ascending]")).to_have_text("Gravity")
    brix = [float(value) for value in re.findall(r"(-?[\d.]+) °Bx", phone.locator("tbody").inner_text())]
    assert len(brix) == 25 and brix == sorted(brix) and brix[0] < 0 < brix[-1]
    floor.wait(1, by_hand=False)
    phone.get_by_label("Every tank shown").tap()
    button(phone, "Enter samples").tap()
    expect(phone.locator(".round li")).to_have_count(25)
    reds = [tank_id for tank_id, batch in floor.batches.items() if batch.brand == "Syrah"]
    type_round(phone, floor, reds)

    # A dry wine's minus sign needs no key. What was typed outlives a reload, and a true oddity can be confirmed.
    phone.get_by_label("T8 °Bx").fill("1.6")
    line(phone, None, "T8").locator(".sign").first.tap()
    for tank_id in ("T2", "T5"):
        phone.get_by_label(f"{tank_id} °C").fill("36")
    phone.reload()
    expect(phone.get_by_label("T8 °Bx")).to_have_value("-1.6")
    button(phone, "Save the round").tap()
    expect(phone.locator(".foot output")).to_contain_text("Saved 23 samples. These need another look: T2, T5.")
    phone.get_by_label("I have checked T2:").tap()
    button(phone, "Save the round").tap()
    expect(phone.locator(".foot output")).to_contain_text("Saved 1 sample. These need another look: T5.")
    phone.get_by_role("link", name="Today").tap()
    expect(phone.locator("#unsent")).to_contain_text("T5")
    expect(phone.locator("#needs .callout").first).to_contain_text("T2 Too warm")
    phone.get_by_role("link", name="Open them").tap()
    phone.get_by_label("T5 °C").fill("26")
    button(phone, "Save the round").tap()
    expect(phone.locator(".saved")).to_have_count(25)
    assert "Sample: -1.6 °Bx" in diary(floor, "T8") and diary(floor, "T2").count("brewer Sample") == 1

    # Every Riesling gets nutrient at once. A second click logs nothing more.
    office.goto("/cellar?text=riesling")
    office.get_by_label("Every tank shown").check()
    office.get_by_text("Log an addition").click()
    office.get_by_role("combobox", name="What").select_option("nutrient")
    office.get_by_label("Amount", exact=True).fill("20")
    button(office, "Log it in each").click()
    expect(office.locator("#toast")).to_contain_text("Give both the amount and its unit")
    office.get_by_label("Amount's unit").select_option("g_per_hl")
    button(office, "Log it in each").dblclick()
    expect(office.locator("#toast")).to_contain_text("Logged in 25 tanks")
    assert [diary(floor, tank_id).count("Added: nutrient, 20 g/hL") for tank_id in ("T1", "T2", "T73")] == [1, 0, 1]

    # One that some lots refuse leaves only those ticked, so that the next entry cannot replace it in the others.
    office.get_by_label("Every tank shown").check()
    office.get_by_role("combobox", name="What").select_option("yeast")
    office.get_by_label("When, if").first.fill(f"{floor.now - 2 * DAY:%FT%H:%M}")
    button(office, "Log it in each").click()
    expect(office.locator("#toast")).to_contain_text("Logged in 16 tanks. These are still ticked")
    expect(office.locator(".tanks input:checked")).to_have_count(9)

    office.goto("/")
    button(line(office, None, "T8").filter(has_text="Press at"), "Log it").click()
    expect(line(office, None, "T8").filter(has_text="Done: Press")).to_have_count(1)
    assert phone.errors == office.errors == []


@pytest.mark.parametrize("is_empty", [True, False])
def test_no_view_has_a_serious_violation_on_either_screen_or_theme(one_machine, browser, is_empty):
    floor, views = Floor(one_machine) if is_empty else Floor(one_machine, *brewery(9), ended=12, capacity_kw=1), VIEWS
    if not is_empty:
        floor.do("book_tank", tank="FV5", needed_at=f"{floor.now + DAY:%FT%H:%M}")
        entry = re.search(r'href="(/entry[^"]*)', floor.get("/tank?id=FV7").text)[1].replace("&amp;", "&")
        views = [*VIEWS, "/cellar?view=table", "/tank?id=FV7", "/tank?id=FV5&try=22", "/tank?id=FV9", entry]
        views += ["/batch?id=past 1", "/brand?name=Helles", "/compare?ticked.past 1=on&ticked.past 2=on"]
    found = {}
    for screen, theme in ((PHONE, "dark"), (DESKTOP, "light")):
        page = floor.open(browser, **screen, color_scheme=theme)
        for path in views:
            assert page.goto(path).ok, path
            if page.locator("#chart").count():
                page.wait_for_selector("#chart svg")
            page.evaluate("document.querySelectorAll('details').forEach((one) => { one.name = ''; one.open = true })")
            found[path, theme] = faults(page)
        assert page.errors == []
    assert {view: some for view, some in found.items() if some} == {}
