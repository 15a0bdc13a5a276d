import re
from datetime import UTC, date, datetime, timedelta

import pytest

from swarm.support.errors import ToolError
from swarm.tools.builtin import convert_time, days_between, get_date
from swarm.tools.builtin.clock import time_between
from swarm.tools.builtin.dates import read_date

NOW = datetime(2030, 7, 1, 22, tzinfo=UTC)  # a Monday


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("2027-01-02", "2027-01-02"),
        ("March 5th, 2027", "2027-03-05"),
        ("the 5th of March", "2031-03-05"),
        ("1 July", "2030-07-01"),
        ("29 Feb", "2032-02-29"),
        ("25/03/2027", "2027-03-25"),
        ("03/03/2027", "2027-03-03"),
        ("Tomorrow", "2030-07-02"),
        ("Friday", "2030-07-05"),
        ("next Monday", "2030-07-08"),
        ("last Monday", "2030-06-24"),
        ("this Friday", "2030-07-05"),
        ("this coming Sat", "2030-07-06"),
        ("Friday next week", "2030-07-12"),
        ("Tuesday of last week", "2030-06-25"),
        ("tomorrow morning", "2030-07-02"),
        ("two weeks ago", "2030-06-17"),
        ("in twenty-one days", "2030-07-22"),
        ("a fortnight from now", "2030-07-15"),
        ("in two weeks' time", "2030-07-15"),
        ("the 15th", "2030-07-15"),
        ("the 2nd of next month", "2030-08-02"),
        ("the end of the month", "2030-07-31"),
        ("Fri, 5 Jul 2030", "2030-07-05"),
        ("5-Mar-26", "2026-03-05"),
        ("3 June 95", "1995-06-03"),
        ("2026年3月5日", "2026-03-05"),
        ("30 days after 10 February 2027", "2027-03-12"),
        ("a week before Christmas", "2030-12-18"),
        ("3 days from now", "2030-07-04"),
        ("2 weeks ago", "2030-06-17"),
        ("New Year’s Eve", "2030-12-31"),
        ("last Christmas", "2029-12-25"),
    ],
)
def test_dates_are_read_as_people_write_them(text, day):
    assert read_date(text, NOW.date()).isoformat() == day


@pytest.mark.parametrize(
    "text",
    [
        "March 2027",
        "2027",
        "30 February",
        "2027-02-29",
        "soon",
        "next week",
        "5-7 March",
        "March 5-7",
        "030426",
        "9" * 70,
        "1 " * 9000,
    ],
)
def test_what_is_not_a_day_is_refused(text):
    with pytest.raises(ToolError, match="is not a date"):
        get_date(text)


@pytest.mark.parametrize("text", ["01/02/2027", "1.2.27", "1-2", "Monday 1/2/2027"])
def test_an_ambiguous_date_is_refused(text):
    with pytest.raises(ToolError, match="could be 1 February or 2 January"):
        get_date(text)


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("next Friday", "Friday, 5 July 2030 or Friday, 12 July 2030"),
        ("last Monday", "Monday, 24 June 2030 or Monday, 1 July 2030"),
        ("this Monday", "Monday, 1 July 2030 or Monday, 8 July 2030"),
        ("1 May 55", "in 1955 or in 2055"),
        ("Monday 5 July 2030", "that date is Friday, 5 July 2030"),
    ],
)
def test_a_date_that_people_read_differently_gets_a_question(text, question):
    with pytest.raises(ToolError, match=f"{question}. Ask the user"):
        read_date(text, date(2030, 7, 3))


def test_a_start_with_no_year_comes_before_the_end():
    assert days_between("1 March", "5 March 2090").startswith("It is 4 days")
    assert days_between("1 January", "today").startswith(f"It is {date.today().timetuple().tm_yday - 1} day")
    assert days_between("Monday", "today").startswith(f"It is {date.today().weekday()} day")


def test_days_are_counted_in_either_direction():
    assert (
        days_between("2024-02-01", "1 March") == "It is 29 days from Thursday, 1 February 2024 to Friday, 1 March 2024."
    )
    assert days_between("10 March 2027", "30 days after 1 March").startswith("It is 21 days")
    assert days_between("2024-01-02", "2024-01-01") == "Monday, 1 January 2024 is 1 day before Tuesday, 2 January 2024."


def test_a_date_has_a_weekday_and_can_be_moved():
    assert get_date("20 July 1969") == "20 July 1969 was a Sunday."
    assert get_date("2000-03-01", -2) == "2 days before Wednesday, 1 March 2000 was Monday, 28 February 2000."
    assert get_date("today", 400).endswith(f"{date.today() + timedelta(400):%B %Y}.")
    with pytest.raises(ToolError, match="smaller add_days"):
        get_date("today", 10**30)


def test_a_time_is_converted_on_the_date_that_it_names():
    assert convert_time("9pm on 20 March 2030", "UTC", "Tokyo") == (
        "21:00 (9:00 pm) on Wednesday, 20 March 2030 in UTC is "
        "06:00 (6:00 am) on Thursday, 21 March 2030 in Tokyo, Japan."
    )


@pytest.mark.parametrize(
    ("time", "in_utc"),
    [
        ("3 P.M.", "06:00 (6:00 am) on Tuesday, 2 July"),
        ("15", "06:00 (6:00 am) on Tuesday, 2 July"),
        ("12am", "15:00 (3:00 pm) on Monday, 1 July"),
        ("noon tomorrow", "03:00 (3:00 am) on Wednesday, 3 July"),
        ("Friday at 9.30am", "00:30 (12:30 am) on Friday, 5 July"),
        ("2031-01-02T10:15:00", "01:15 (1:15 am) on Thursday, 2 January"),
        ("now", "22:00 (10:00 pm) on Monday, 1 July"),
    ],
)
def test_today_is_the_day_where_the_time_is_given(time, in_utc):
    assert f" is {in_utc}" in time_between(time, "JST", "UTC", NOW)


@pytest.mark.parametrize(
    ("time", "place", "advice"),
    [
        ("25:00", "UTC", "not a clock time"),
        ("3pm EST", "UTC", "is not that of"),
        ("5 to 6pm", "UTC", "not a clock time"),
        ("9am-5pm on 5 March", "UTC", "not a clock time"),
        ("half eight", "UTC", "not a clock time"),
        ("8am tonight", "UTC", "not a clock time"),
        ("9am next Friday", "UTC", "Ask the user"),
        ("15:00 5/3/2031", "UTC", "5 March or 3 May"),
        ("3pm", "USA", "Name a city"),
        ("2030-03-10 02:30", "EST", "clocks go forward"),
        ("9999-12-31 23:00", "EST", "years 1900 to 2999"),
    ],
)
def test_a_time_that_cannot_be_converted_says_what_to_change(time, place, advice):
    with pytest.raises(ToolError, match=advice):
        time_between(time, place, "UTC", NOW)


@pytest.mark.parametrize(
    ("time", "place", "in_utc"),
    [
        *(
            (time, "UTC", in_utc)
            for time, in_utc in {
                "tonight at 8:30": "20:30 1",
                "8 tonight": "20:00 1",
                "this evening at 7": "19:00 1",
                "11 at night": "23:00 1",
                "tonight at 1": "01:00 2",
                "12:30 at night": "00:30 2",
                "12:30 in the afternoon": "12:30 1",
                "last night at 11": "23:00 30",
                "tomorrow morning at 9": "09:00 2",
                "Friday night at 11:30": "23:30 5",
                "midnight tonight": "00:00 2",
                "24:00": "00:00 2",
                "08:30": "08:30 1",
                "0900 hours": "09:00 1",
                "10h30": "10:30 1",
                "around 7pm": "19:00 1",
                "eight thirty pm": "20:30 1",
                "8 o'clock in the evening": "20:00 1",
                "half past 3 pm": "15:30 1",
                "quarter to 5 pm": "16:45 1",
                "twenty to nine tonight": "20:40 1",
                "July 5, 2030 at 3:15 PM": "15:15 5",
                "in 2 hours": "00:00 2",
                "half an hour ago": "21:30 1",
                "at 8": "08:00 1, 20:00 1",
                "8:30": "08:30 1, 20:30 1",
                "5 July at 8": "08:00 5, 20:00 5",
                "midnight on Friday": "00:00 5, 00:00 6",
            }.items()
        ),
        ("3 PM Eastern Time", "", "19:00 1"),
        ("2030-07-05T15:00:00Z", "", "15:00 5"),
        ("2030-07-05T10:00:00-05:00", "", "15:00 5"),
        ("3pm CST", "Beijing", "07:00 2"),
        ("3pm on 5 July", "CST", "20:00 5, 07:00 5"),
        ("noon", "Portland", "19:00 1, 16:00 1"),
        ("2030-11-03 01:30", "New York", "05:30 3, 06:30 3"),
    ],
)
def test_a_time_gets_each_of_its_readings_and_no_other(time, place, in_utc):
    found = re.findall(r" is (\d\d:\d\d) \(.*?, (\d+) ", time_between(time, place, "UTC", NOW))
    assert ", ".join(map(" ".join, found)) == in_utc


def test_a_repeated_hour_and_a_wide_country_are_spelled_out():
    assert "before the clocks go back) is 05:30" in convert_time("2030-11-03 01:30", "EST", "UTC")
    assert "in Los Angeles" in time_between("noon", "UTC", "USA", NOW)
