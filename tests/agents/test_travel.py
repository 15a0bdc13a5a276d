import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from swarm import load_team
from swarm.support.errors import ToolError
from tests.helpers.bundled import caller, data_folder, tools_of  # noqa: F401

call = caller("travel")
read_day = sys.modules[tools_of(load_team("travel"))["book_car"].source.__module__].read_day


def first_code(listing):
    return listing.splitlines()[1].split(":")[0]


def test_flights_are_listed_cheapest_first_and_can_be_booked():
    listing = call("find_flights", origin="oslo", destination="Roma")
    assert listing.splitlines()[:2] == [
        "Flights from Oslo to Rome (sample data):",
        "F2542: Bluefinch, leaves 13:10, 5 h, one stop, $184 a seat",
    ]
    booking = call("book_flight", code="f2542", date="tomorrow", passengers=2)
    assert "reference B1" in booking
    assert booking.endswith("Total $368. This is sample data: nothing real was reserved.")


@pytest.mark.parametrize(
    ("tool", "wish", "found"),
    [
        ("find_hotels", {"wish": "4 stars"}, ["The Copper House"]),
        ("find_cars", {"wish": "an SUV"}, ["Longroad Hire"]),
        ("find_restaurants", {"cuisine": "Sushi"}, ["Paper Crane"]),
        ("find_sights", {"wish": "museums"}, ["Foundry Gallery", "Museum of Maps"]),
    ],
)
def test_a_wish_narrows_the_search(tool, wish, found):
    title, *lines = call(tool, city="NYC", **wish).splitlines()
    assert title.endswith("in New York City (sample data):")
    assert [line.split(": ")[1].split(",")[0] for line in lines] == found


def test_a_wish_that_nothing_meets_is_said_to_be_unmet():
    assert 'None matches "Peruvian"' in call("find_restaurants", city="Oslo", cuisine="Peruvian")


@pytest.mark.parametrize("city", ["Reykjavik", "York", "London, Ontario", "Paris, Texas", "'; DROP TABLE offers; --"])
def test_a_city_outside_the_inventory_gets_the_list_of_those_in_it(city):
    with pytest.raises(ToolError, match="It covers Amsterdam"):
        call("find_hotels", city=city)


def test_rooms_run_out_only_on_the_nights_that_are_booked():
    code = first_code(call("find_hotels", city="Oslo", wish="spa"))
    call("book_hotel", code=code, check_in="tomorrow", rooms=3)
    with pytest.raises(ToolError, match="has 0 left"):
        call("book_hotel", code=code, check_in="today", nights=2)
    assert "B2" in call("book_hotel", code=code, check_in="today")


def test_the_last_car_goes_to_one_of_many_even_on_first_use(data_folder):  # noqa: F811
    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(call, "book_car", code="C124", pick_up="Friday") for _ in range(6)]
    assert sorted("0 left" in str(each.exception()) for each in tries) == [False] + [True] * 5
    assert [path.name for path in data_folder.iterdir()] == ["sample-travel.db"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"code": "H11"}, "No restaurant has the code"),
        ({"people": 0}, "1 to 100"),
        ({"time": "late"}, "not a time of day"),
        ({"date": "2001-01-01"}, "not a day in the coming year"),
        ({"date": "30 February"}, "not a day in the coming year"),
    ],
)
def test_a_bad_booking_says_why_and_books_nothing(change, message):
    good = {"code": "R11", "date": "tonight", "time": "7:30 p.m."}
    with pytest.raises(ToolError, match=message):
        call("book_table", **good | change)
    assert "B1: Trattoria Nove, Amsterdam, a table for 2 at 19:30" in call("book_table", **good)


@pytest.mark.parametrize(
    ("words", "day"),
    [
        ("the day after tomorrow", "2030-03-14"),
        ("Tuesday", "2030-03-12"),
        ("next Tuesday", "2030-03-19"),
        ("on the 1st of April", "2030-04-01"),
        ("Friday, March 15th", "2030-03-15"),
        ("Jan 05", "2031-01-05"),
        ("2030-06-09", "2030-06-09"),
    ],
)
def test_days_are_read_as_people_say_them(words, day):
    assert str(read_day(words, date(2030, 3, 12))) == day


def test_a_damaged_database_is_named(data_folder):  # noqa: F811
    data_folder.mkdir(parents=True)
    (data_folder / "sample-travel.db").write_text("not a database" * 20)
    with pytest.raises(ToolError, match=r"sample-travel\.db cannot be used"):
        call("find_cars", city="Oslo")


@pytest.mark.parametrize(
    ("written", "city"),
    [
        ("Roma, Lazio, Italy", "Rome"),
        ("new york, ny, usa", "New York City"),
        ("LA", "Los Angeles"),
        ("東京", "Tokyo"),
        ("Amsterdam, the Netherlands", "Amsterdam"),
    ],
)
def test_a_city_is_found_as_people_write_it(written, city):
    assert call("find_hotels", city=written).startswith(f"Hotels in {city} ")
