"""Who a request is from: a customer, a back end or staff."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from swarm.storage.rows import ThreadRow
from swarm.support.errors import Forbidden

UNNAMED = "operator"
Role = Literal["customer", "back_end", "staff"]


@dataclass(frozen=True)
class Caller:
    """`owner` marks the caller's threads. `operator` is their name, if they act as one in this request.

    A customer shares the owner of the back end that signed them. `customer` is their user id, `values` are those
    that their token sets, and it `expires` at a time. A back end that `has_customers` shares its thread ids with them.
    """

    owner: str
    operator: str | None = None
    may_operate: bool = False
    customer: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    expires: float = math.inf
    has_customers: bool = False

    @property
    def role(self) -> Role:
        return "customer" if self.customer else "staff" if self.operator else "back_end"

    def owns(self, thread: ThreadRow) -> bool:
        return thread.owner == self.owner and self.customer in (None, thread.user)

    def may_read(self, thread: ThreadRow) -> bool:
        return bool(self.operator) or self.owns(thread)

    def user_named(self, user: str | None) -> str | None:
        """The user that a request is about. A customer is always that user."""
        if self.customer and user and user != self.customer:
            raise Forbidden("A customer cannot name another user.")
        return self.customer or user or None

    def as_operator(self) -> "Caller":
        if not self.may_operate:
            raise Forbidden("This needs an operator's token, one of SWARM_OPERATOR_TOKEN.")
        return replace(self, operator=self.operator or UNNAMED)
