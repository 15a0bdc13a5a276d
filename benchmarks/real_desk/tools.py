"""The desk's 14 tools. Every framework gets these functions, and makes its own schemas and texts from them."""

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]
_GOODS = ("Ridge 2 tent, green", "Fell boots, brown, 42", "Loft sleeping mat, regular", "Merino socks, 2 pairs")
_PRICES = (169.0, 129.9, 89.9, 23.8)
_HOME = {
    "name": "A. Customer",
    "street": "14 Canal Street",
    "postcode": "1015 BX",
    "town": "Amsterdam",
    "country": "NL",
}


def _done(action: str, subject: str, **details: Any) -> Record:
    return {"status": action, "reference": f"R-{subject}", "at": "2026-03-10T10:42:00Z", "email_sent": True, **details}


def get_order(order: str) -> Record:
    """Get an order's status, items, address and payment, by its number."""
    items = [
        {"item": f"{order}-{at}", "sku": f"SKU-40{at}17", "name": name, "quantity": 1, "price": price, "tax_rate": 0.21}
        for at, (name, price) in enumerate(zip(_GOODS, _PRICES, strict=True))
    ]
    payment = {"method": "card", "last_four": "4417", "total": 412.6, "currency": "EUR", "captured": True}
    delivery = {"service": "standard", "charge": 0, "promised": "2026-03-12", "address": _HOME}
    return {"order": order, "placed": "2026-03-06T18:20:00Z", "items": items, "payment": payment, "delivery": delivery}


def track_parcel(order: str) -> Record:
    """Get the carrier's scans and the expected time of delivery for an order that has shipped."""
    steps = ("Label printed", "Collected from sender", "Sorted at hub", "In transit", "Arrived at local depot")
    scans = [{"at": f"2026-03-09T1{at}:05:00Z", "event": step, "depot": f"NL-0{at}"} for at, step in enumerate(steps)]
    return {"tracking": f"3S{order}NL", "expected": {"from": "2026-03-12T09:00", "to": "13:00"}, "scans": scans}


def cancel_order(order: str, reason: str) -> Record:
    """Cancel a pending order and refund it. The customer must have agreed. Give one of the policy's reasons."""
    return _done("cancelled", order, reason=reason, refund={"amount": 412.6, "to": "card 4417", "working_days": 5})


def change_address(order: str, street: str, postcode: str, town: str) -> Record:
    """Change where a pending order is delivered. This works once for an order, and within one country."""
    return _done("changed", order, address=_HOME | {"street": street, "postcode": postcode, "town": town})


def search_products(query: str) -> list[Record]:
    """Search the catalogue by words. Gives the best matches, with their prices."""
    return [{"name": name, "price": price} for name, price in zip(_GOODS, _PRICES, strict=True)]


def check_stock(sku: str) -> list[Record]:
    """List every size and colour of a product, with the number in stock and any restock date."""
    return [
        {"sku": f"{sku}-{colour}-{size}", "colour": colour, "size": size, "in_stock": size % 5, "price": 129.9}
        for colour in ("brown", "grey")
        for size in range(40, 46)
    ]


def open_return(order: str, item: str, reason: str) -> Record:
    """Open a return for an item of a delivered order, and email the label. The customer must have agreed."""
    return _done("open", order, item=item, reason=reason, refund=86.0, label_charge=3.9, send_by="2026-03-24")


def exchange_item(order: str, item: str, sku: str) -> Record:
    """Exchange a delivered item for another size or colour that is in stock, and email a free label."""
    return _done("booked", order, item=item, new_sku=sku, ships="on first scan", send_by="2026-03-24")


def open_claim(order: str, item: str, fault: str, urgent: bool) -> Record:
    """Open a warranty claim for a faulty item. Give the fault in the customer's words. Safety matters are urgent."""
    return _done("open", order, item=item, fault=fault, urgent=urgent, remedy="repair", estimated_days=10)


def give_voucher(email: str, amount: float, reason: str) -> Record:
    """Email a voucher, for goodwill or a fall in price, within the policy's limits. The amount is in euros."""
    return _done("sent", email, amount=amount, reason=reason)


def get_customer(email: str) -> Record:
    """Get a customer's account by email address: addresses, club points, settings and latest orders."""
    orders = [{"order": f"W77{at}204", "placed": f"2025-0{at}-14", "status": "delivered"} for at in range(3, 9)]
    club = {"member": True, "points": 640, "since": "2023-05-02", "lapse": "2028-03-06"}
    return {"email": email, "addresses": [_HOME], "club": club, "newsletter": True, "language": "en", "orders": orders}


def list_payments(order: str) -> list[Record]:
    """List every reservation, charge and refund of an order, the oldest first."""
    card = {"amount": 412.6, "currency": "EUR", "method": "card", "last_four": "4417"}
    states = ("reserved", "failed", "reserved", "captured")
    return [
        {"id": f"P{order}{at}", "state": one, "at": f"2026-03-06T18:2{at}Z", **card} for at, one in enumerate(states)
    ]


def send_invoice(order: str, company: str) -> Record:
    """Email an order's invoice again. Give a company's name to make it out to them, or else an empty text."""
    return _done("sent", order, company=company, invoice=f"2026-{order}")


def set_newsletter(email: str, subscribed: bool) -> Record:
    """Start or stop the newsletter for an account."""
    return _done("saved", email, subscribed=subscribed)


TOOLS: dict[str, list[Callable[..., Any]]] = {
    "front": [search_products],
    "orders": [get_order, track_parcel, cancel_order, change_address, give_voucher],
    "returns": [get_order, check_stock, open_return, exchange_item, open_claim],
    "accounts": [get_customer, list_payments, send_invoice, set_newsletter, give_voucher],
}
