"""A sample airline's service desk. The thread's values say whose booking it serves, and no model can set them."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from langgraph.types import interrupt
from platformdirs import user_data_path
from pydantic import Field

from swarm import Thread, ToolError

SAMPLE = Path(__file__).with_name("sample-airline.sql")
SAMPLE_BOOKING = "DEMO01"
LONG_DELAY = 180  # minutes
CONNECTION = 45  # minutes
CANCELLATION_FEE = 200
WITHOUT_APPROVAL = 100
MOST_COMPENSATION = 400
ASSISTANCE_SEATS = [f"1{letter}" for letter in "ABCDEF"]
SEATS = [f"{row}{letter}" for row in range(2, 25) for letter in "ABCDEF"]
POLICIES = {
    "baggage": "One cabin bag and one checked bag of up to 23 kg are free. Each further or heavier bag costs $60. "
    "Report a missing bag at the arrivals desk within 7 days.",
    "check-in": "Check-in opens 24 hours before departure and closes 45 minutes before it.",
    "wifi": "Wifi is free on every flight. Join the network SampleAir.",
    "pets": "A cat or a small dog may travel in the cabin, in a carrier, for $50.",
    "seating": "The cabin has 24 rows. A and F are at the window, C and D on the aisle. Changing seats is free, and "
    "row 1 is kept for passengers who need assistance.",
    "cancellation": f"Changing flights is free. Cancelling costs ${CANCELLATION_FEE}, or nothing after a delay of "
    f"{LONG_DELAY // 60} hours or more.",
    "compensation": f"After a delay of {LONG_DELAY // 60} hours or more, we give vouchers for meals and a hotel, up to "
    f"${MOST_COMPENSATION} for a booking. Keep your receipts.",
}

Record = dict[str, Any]
Topic = Literal["baggage", "check-in", "wifi", "pets", "seating", "cancellation", "compensation"]
OwnFlight = Annotated[str, "A flight number, such as SA101. Leave it out for the passenger's first flight."]


class Reservations:
    """The team's dependencies: the sample database, which is made in the user's data folder on first use."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Holds the write lock throughout, so what a tool checks is still true when it writes."""
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path, timeout=20, isolation_level=None)) as db, db:
                db.row_factory = sqlite3.Row
                db.execute("BEGIN IMMEDIATE")
                if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    # executescript would commit first, and so let a second process fill the tables too.
                    for statement in SAMPLE.read_text(encoding="utf-8").split(";\n"):
                        db.execute(statement)
                yield db
        except (OSError, sqlite3.DatabaseError) as error:
            raise ToolError(f"The sample database {self.path} cannot be used: {error}. Delete it.") from None


def connect() -> Reservations:
    return Reservations(user_data_path("ringswarm", appauthor=False) / f"{SAMPLE.stem}.db")


# Hooks and prompts


def load_booking(thread: Thread) -> None:
    """Puts the booking where the prompts read it. The tools that change the booking call this too."""
    thread.values["booking"] = _current_booking(thread)


def flights_prompt(thread: Thread) -> str:
    return _prompt(
        thread,
        "You report on flights, only from what your tools return. When a connection will be missed, find later "
        "flights and offer them. Transfer to bookings once the passenger wants one.",
    )


def bookings_prompt(thread: Thread) -> str:
    return _prompt(
        thread,
        "You book, change and cancel flights. If you lack a flight's number, use find_flights. Cancel only when told "
        f"to, never for a question about it. Cancelling this booking costs ${_fee(thread.values['booking'])}.",
    )


def seats_prompt(thread: Thread) -> str:
    return _prompt(
        thread,
        "You change seats. If the passenger names none, call change_seat without one, and it asks them. For a medical "
        "or mobility need, use request_assistance.",
    )


def compensation_prompt(thread: Thread) -> str:
    booking = thread.values["booking"]
    return _prompt(
        thread,
        f"You give vouchers after long delays, as get_policy allows. This passenger was delayed by {booking['delay']} "
        f"minutes and has had ${booking['compensated']}. Say that a voucher was issued only when the tool says so.",
    )


def describe_cancellation(arguments: Record, thread: Thread) -> str:
    booking = _current_booking(thread)
    flights = " and ".join(leg["number"] for leg in booking["legs"]) or "no flights"
    return f"Cancel {flights} for {booking['passenger']} ({booking['confirmation']}), fee ${_fee(booking)}."


def judge_compensation(arguments: Record, thread: Thread) -> Literal[False] | str:
    """Goes by the booking's total, so that several small vouchers need a yes as one large one does."""
    booking = _current_booking(thread)
    total = booking["compensated"] + arguments["dollars"]
    if total <= WITHOUT_APPROVAL:
        return False
    return (
        f"Give {booking['passenger']} ${arguments['dollars']} (${total} in all) for {booking['delay']} minutes' delay."
    )


# Tools


def get_trip(thread: Thread) -> str:
    """Get the passenger's confirmation code, flights and seats."""
    return _describe_booking(_current_booking(thread))


def get_policy(topic: Topic) -> str:
    """Look up the airline's policy on a topic."""
    return POLICIES[topic]


def flight_status(thread: Thread, flight: OwnFlight = "") -> str:
    """Get a flight's times, gate and delay, and whether the passenger will miss a connection."""
    with thread.dependencies.transaction() as db:
        booking = _booking(db, thread)
        found = _flight(db, flight) if flight else _leg(booking, "")
    missed = [
        f" The connection to {onward['number']} will be missed."
        for first, onward in pairwise(booking["legs"])
        if found["number"] in (first["number"], onward["number"])
        and first["arrives"] + first["delay"] + CONNECTION > onward["departs"] + onward["delay"]
    ]
    return f"{_describe_flight(found)}, gate {found['gate']}.{''.join(missed)}"


def find_flights(thread: Thread, destination: Annotated[str, "A city. Leave it out for every flight."] = "") -> str:
    """List the flights of today and tomorrow that can be booked."""
    with thread.dependencies.transaction() as db:
        flights = [dict(row) for row in db.execute("SELECT * FROM flights ORDER BY departs")]
    found = [flight for flight in flights if destination.strip().casefold() in flight["destination"].casefold()]
    if not found:
        cities = ", ".join(sorted({flight["destination"] for flight in flights}))
        raise ToolError(f"There is no flight to {destination}. The airline flies to {cities}.")
    return "\n".join(f"{_describe_flight(flight)}." for flight in found)


def book_flight(flight: Annotated[str, "A flight number, such as SA204."], thread: Thread) -> str:
    """Book a flight, with a seat. It replaces the passenger's flight between the same cities, if there is one."""
    with thread.dependencies.transaction() as db:
        booking, new = _booking(db, thread), _flight(db, flight)
        route = (new["origin"], new["destination"])
        old = next((leg for leg in booking["legs"] if (leg["origin"], leg["destination"]) == route), None)
        if old and old["number"] == new["number"]:
            return f"The passenger is already on {new['number']}, in seat {old['seat']}."
        assistance = old["assistance"] if old else ""
        seat = _free_seats(db, new, ASSISTANCE_SEATS if assistance else SEATS)[0]
        if old:
            db.execute(
                "DELETE FROM legs WHERE confirmation = ? AND flight = ?", (booking["confirmation"], old["number"])
            )
        db.execute("INSERT INTO legs VALUES (?, ?, ?, ?)", (booking["confirmation"], new["number"], seat, assistance))
    load_booking(thread)
    return f"Booked {_describe_flight(new)}, seat {seat}." + (f" It replaces {old['number']}." if old else "")


def cancel_booking(thread: Thread) -> str:
    """Cancel all the flights of the passenger's booking."""
    with thread.dependencies.transaction() as db:
        booking = _booking(db, thread)
        if not db.execute("DELETE FROM legs WHERE confirmation = ?", (booking["confirmation"],)).rowcount:
            raise ToolError("The booking has no flights to cancel. No fee was charged.")
    load_booking(thread)
    return f"Cancelled booking {booking['confirmation']}, for a fee of ${_fee(booking)}. This is a sample airline."


def change_seat(
    thread: Thread,
    seat: Annotated[str, "Such as 23A. Leave it out to have the passenger choose."] = "",
    flight: OwnFlight = "",
) -> str:
    """Move the passenger to another seat. Without a seat, it shows them the choice and asks."""
    if not seat:
        # This comes before the transaction, since the tool runs again from its start once it has the answer.
        leg = _leg(_current_booking(thread), flight)
        seat = str(
            interrupt(
                f"You are in {leg['seat']} on {leg['number']}. Which seat would you like? Rows go from 2 to 24. "
                "A and F are at the window, C and D on the aisle."
            )
        )
    named = re.findall(r"\b(\d{1,2})([A-Z])\b", seat.upper())
    if len(named) != 1:
        raise ToolError(f'"{seat}" does not name one seat, such as 23A. The seat was not changed.')
    wanted = f"{int(named[0][0])}{named[0][1]}"
    with thread.dependencies.transaction() as db:
        leg = _leg(_booking(db, thread), flight)
        if wanted != leg["seat"] and wanted not in (free := _free_seats(db, leg, SEATS)):
            raise ToolError(f"Seat {wanted} is not available. Free seats include {', '.join(free[:6])}.")
        _move(db, leg, wanted, leg["assistance"])
    load_booking(thread)
    return f"The passenger is now in seat {wanted} on {leg['number']}."


def request_assistance(
    need: Annotated[str, "In the passenger's words.", Field(min_length=1)], thread: Thread, flight: OwnFlight = ""
) -> str:
    """Record a medical or mobility need, and move the passenger to the front row."""
    with thread.dependencies.transaction() as db:
        leg = _leg(_booking(db, thread), flight)
        seat = leg["seat"] if leg["seat"] in ASSISTANCE_SEATS else _free_seats(db, leg, ASSISTANCE_SEATS)[0]
        _move(db, leg, seat, need)
    load_booking(thread)
    return f"The passenger is now in seat {seat} on {leg['number']}, in the front row. The crew is told: {need}."


def issue_compensation(dollars: Annotated[int, Field(gt=0, description="The voucher's value.")], thread: Thread) -> str:
    """Give the passenger a voucher for meals or a hotel after a long delay."""
    with thread.dependencies.transaction() as db:
        booking = _booking(db, thread)
        if booking["delay"] < LONG_DELAY:
            raise ToolError(f"No compensation is due: this booking has had no delay of {LONG_DELAY // 60} hours.")
        if dollars > (left := MOST_COMPENSATION - booking["compensated"]):
            raise ToolError(f"Only ${left} more can be given for this booking. No voucher was issued.")
        number = db.execute("INSERT INTO vouchers VALUES (NULL, ?, ?)", (booking["confirmation"], dollars)).lastrowid
    load_booking(thread)
    return f"Issued voucher V{number} for ${dollars}. This is a sample airline."


def _current_booking(thread: Thread) -> Record:
    with thread.dependencies.transaction() as db:
        return _booking(db, thread)


def _booking(db: sqlite3.Connection, thread: Thread) -> Record:
    code = str(thread.values.get("confirmation", SAMPLE_BOOKING)).strip().upper()
    booking = db.execute("SELECT * FROM bookings WHERE confirmation = ?", (code,)).fetchone()
    if not booking:
        raise ToolError(f"There is no booking {code}. The sample bookings are DEMO01 and DEMO02.")
    legs = db.execute(
        "SELECT * FROM legs JOIN flights ON number = flight WHERE confirmation = ? ORDER BY departs", (code,)
    ).fetchall()
    [paid] = db.execute("SELECT coalesce(sum(dollars), 0) FROM vouchers WHERE confirmation = ?", (code,)).fetchone()
    return {**booking, "legs": [dict(leg) for leg in legs], "compensated": paid}


def _flight(db: sqlite3.Connection, number: str) -> Record:
    flight = db.execute("SELECT * FROM flights WHERE number = ?", (_flight_number(number),)).fetchone()
    if not flight:
        raise ToolError(f"There is no flight {number}.")
    return dict(flight)


def _leg(booking: Record, number: str) -> Record:
    legs: list[Record] = [leg for leg in booking["legs"] if _flight_number(number) in ("", leg["number"])]
    if not legs:
        raise ToolError(f"The passenger is not booked on {number or 'any flight'}.")
    return legs[0]


def _flight_number(text: str) -> str:
    return "".join(text.upper().split())


def _free_seats(db: sqlite3.Connection, flight: Record, among: list[str]) -> list[str]:
    taken = {row["seat"] for row in db.execute("SELECT seat FROM legs WHERE flight = ?", (flight["number"],))}
    if not (free := [seat for seat in among if seat not in taken]):
        raise ToolError(f"{flight['number']} has no such seat left.")
    return free


def _move(db: sqlite3.Connection, leg: Record, seat: str, assistance: str) -> None:
    db.execute(
        "UPDATE legs SET seat = ?, assistance = ? WHERE confirmation = ? AND flight = ?",
        (seat, assistance, leg["confirmation"], leg["number"]),
    )


def _fee(booking: Record) -> int:
    return CANCELLATION_FEE if booking["legs"] and booking["delay"] < LONG_DELAY else 0


def _prompt(thread: Thread, duty: str) -> str:
    return f"You work for Sample Air. {duty}\n\n{_describe_booking(thread.values['booking'])}"


def _describe_booking(booking: Record) -> str:
    legs = [f"{_describe_flight(leg)}, seat {leg['seat']}." for leg in booking["legs"]]
    return "\n".join([f"Booking {booking['confirmation']}, for {booking['passenger']}:", *(legs or ["No flights."])])


def _describe_flight(flight: Record) -> str:
    day, minutes = divmod(flight["departs"], 24 * 60)
    when = f"{'tomorrow' if day else 'today'} at {minutes // 60:02}:{minutes % 60:02}"
    status = f"delayed by {flight['delay']} minutes" if flight["delay"] else "on time"
    return f"{flight['number']} from {flight['origin']} to {flight['destination']}, {when}, {status}"
