"""A small team with a sign-in, gated calls, a question and a person, and a model that does as it is told."""

import json
import re
from pathlib import Path

from langgraph.types import interrupt

from swarm import Agent, Team, Thread, compare
from swarm.testing import ScriptedModel, call, transfer

RAN = []


def sign_in(pin: int, thread: Thread) -> str:
    """Sign the customer in."""
    RAN.append(f"sign_in {pin}")
    thread.values["signed_in"], thread.notes["customer"] = True, "Ada"
    return "Signed in."


def refund(amount: int, currency: str = "EUR") -> str:
    """Refund a sum."""
    RAN.append(f"refund {amount}")
    return f"Refunded {amount}."


def close_account() -> str:
    """Close the account."""
    reason = interrupt("Why?")
    RAN.append(f"close {reason}")
    return f"Closed: {reason}."


def signed_in(thread):
    return bool(thread.values.get("signed_in")) or "Sign in first."


def no_passwords(text, thread):
    return "password" not in text or "Never send that."


def team(prompt="Handle money.", approver="user", **options):
    money = {"tools": [refund, close_account], "approve": ["refund"], "approver": approver, "reads": ["customer"]}
    agents = [
        Agent(
            "front",
            tools=[sign_in],
            writes=["customer"],
            handoffs=["money", "shop", "staff"],
            conditions={"money": signed_in},
        ),
        Agent("money", description="Money.", prompt=prompt, handoffs=["front"], **money),
        Agent("shop", description="Sells.", handoffs=["front"]),
        Agent("staff", description="A person.", human=True, handoffs=["shop"]),
    ]
    return Team(agents, **{"guardrails": {"input": [no_passwords]}} | options)


def obey(request):
    """Serves "pin 7", "refund 4", "close", "shop" and "staff", and repeats a tool's result."""
    asked, last = [one.text for one in request.messages if one.type == "human"][-1], request.messages[-1]
    if last.type == "tool" and "transferred" not in last.text:
        return f"So: {last.text}"
    word, _, number = asked.partition(" ")
    wanted = {"refund": "money", "close": "money", "shop": "shop", "staff": "staff"}.get(word, request.agent)
    if wanted != request.agent:
        return transfer(wanted if request.agent == "front" else "front")
    if word == "refund":
        return [call("refund", amount=amount) for amount in re.findall(r"\d+", number)]
    return {"pin": call("sign_in", pin=number), "close": call("close_account")}.get(word, f"{request.agent} here")


def model(**others):
    return ScriptedModel(**{"front": obey, "money": obey, "shop": obey} | others)


def write(*cases):
    Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


def turns(*said, **more):
    return {"values": {"signed_in": True}, "turns": list(said), **more}


def run(*cases, of=None, on=None, **options):
    RAN.clear()
    if cases:
        write(*cases)
    options = {"routings": ["swarm"], "models": [] if "replay" in options else [on or model()]} | options
    return compare(None if "threads" in options else "cases.jsonl", of or team(), **options)


def failures(report):
    return [(one["check"], one["expected"], one["got"]) for one in report["failures"]]
