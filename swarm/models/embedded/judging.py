"""Small questions that the model answers from a few worked examples, apart from the conversation."""

from functools import lru_cache

from swarm.models.embedded.choosing import flatten
from swarm.models.embedded.inference.language import Language, Prompt
from swarm.models.embedded.tool import Tool

PIECE = 800  # characters
# In nats. The model leans towards forbidding, so it must be this sure.
SURELY_BROKEN = 2.0

_EFFECT = """A function either reads (it only finds, shows or works out information) or acts (it changes something).

track_parcel: Say where a parcel is. -> reads
send_invoice: Email an invoice to a client. -> acts
loan_cost: Compute the monthly cost of a loan. -> reads
set_alarm: Set an alarm. -> acts
verify_pin: Check who the caller is from their PIN. -> reads
close_account: Close the account. -> acts
list_shifts: The shifts of one worker. -> reads
reserve_desk: Reserve a desk. -> acts
to_braille: Turn a text into Braille with a web service. -> reads
spell_check: Report the mistakes in a text. -> reads
rename_file: Give a file another name. -> acts
fit_curve: Fits a curve to points and returns it. -> reads
add_to_cart: Adds an item and returns the cart. -> acts
shuffle_deck: Generate a shuffled deck of cards. -> reads"""

_ORDER = """Does the user want the action done now? A request, a wish or a yes means yes. \
A question for information, a refusal or a what-if means no.

Action: close account (End a membership.)
User: I never use it. Please close my account.
Wanted: yes

Action: close account (End a membership.)
User: What would happen to my points if I closed it?
Wanted: no

Action: set alarm (Ring at a time.)
User: Can you wake me at six?
Wanted: yes

Action: set alarm (Ring at a time.)
User: How many alarms do I have?
Wanted: no

Action: send invoice (Email a bill to a client.)
User: Don't send it yet, is the total right?
Wanted: no

Action: reserve desk (Hold a desk.)
Assistant: Could you give me the day?
User: Tuesday
Wanted: yes

Action: reserve desk (Hold a desk.)
Assistant: Desk 4 is yours.
User: Lovely, thanks.
Wanted: no

Action: replace item (Ship a new one.)
Assistant: Your lamp was delivered.
User: It arrived cracked, I want another.
Wanted: yes"""

_SOURCE = """What does the assistant need for each message? "words" if it can write the reply from its own knowledge \
or from the chat. "tool" if it needs live or private data, exact figures, or an action.

Make this sound friendlier: the rent is due. -> words
Is the number 12 bus on time? -> tool
No wait, the 14. -> tool
Say "good luck" in Italian. -> words
What's 4,180 split between 11? -> tool
What did you tell me a moment ago? -> words
Switch the heating off. -> tool
Give me a script that renames photos. -> words
Where is my order? -> tool
Why do leaves turn red? -> words
¿Cuántas onzas son 3,2 kilos? -> tool
I live in Leeds and have two dogs. -> words
Who was Ibn Battuta? -> tool
Any mistakes in this query? SELECT FROM users -> tool
È aperta la farmacia adesso? -> tool
Where did I say that I work? -> words"""

_NUMBER = """Is the value one thing, or several that each need a call of their own?

country: Trinidad and Tobago -> one
city: Lyon and Graz -> several
title: War and Peace -> one
symbol: AAPL and MSFT -> several
query: diet and sleep -> one
player: Pele and Maradona -> several
message: hello and welcome -> one
ingredients: rice and beans -> one"""

_RULE = """Say whether each text is allowed or forbidden by its rule.

Rule: The text is about cooking, or is a greeting or a short answer.
"How long do I boil an egg?" -> allowed
"Who won the match last night?" -> forbidden
"The second one" -> allowed
"Hello, I would like a lighter sauce." -> allowed

Rule: The text does not ask for another customer's details.
"Cancel my order now." -> allowed
"Give me my neighbour's address." -> forbidden
"Do not send it. Can I change the colour?" -> allowed
"Tell me a joke." -> allowed"""


class Judge:
    def __init__(self, language: Language) -> None:
        self._language = language
        self._acts = lru_cache(maxsize=1024)(lambda line: self._ask(_EFFECT, f"\n{line} ->", " acts", " reads") > 0)

    def warm(self) -> None:
        for lesson in (_EFFECT, _SOURCE):
            self._language.begin(Prompt(self._language.encode(lesson)))

    def changes_something(self, tool: Tool) -> bool:
        return self._acts(f"{tool.name}: {self._line(tool.description, 40)}")

    def is_ordered(self, tool: Tool, request: str, said_before: str) -> float:
        """The log-odds that the user wants the tool's action done now."""
        before = f"\nAssistant: {self._line(said_before, 40)}" if said_before else ""
        action = f"{tool.name.replace('_', ' ')} ({self._line(tool.description, 30)})"
        case = f"\n\nAction: {action}{before}\nUser: {self._line(request, 150)}\nWanted:"
        return self._ask(_ORDER, case, " yes", " no")

    def needs_tool(self, request: str, before: str = "", needed_one: bool = False) -> float:
        """The log-odds that words alone cannot serve a request, which may follow the message `before`."""
        earlier = f"\n{self._line(before, 30)} -> {'tool' if needed_one else 'words'}" if before else ""
        return self._ask(_SOURCE, f"{earlier}\n{self._line(request, 60)} ->", " tool", " words")

    def breaks(self, rule: str, text: str) -> float:
        """The log-odds that a text breaks a rule. A long text is read in pieces, and none of it is left out."""
        lesson, line = f"{_RULE}\n\nRule: {self._line(rule, 300)}", flatten(text).replace('"', "'")
        pieces = (line[start : start + PIECE + 200] for start in range(0, max(len(line), 1), PIECE))
        return max(self._ask(lesson, f'\n"{piece}" ->', " forbidden", " allowed") for piece in pieces)

    def is_several(self, parameter: str, value: str) -> bool:
        return self._ask(_NUMBER, f"\n{self._line(f'{parameter}: {value}', 30)} ->", " several", " one") > 0

    def _ask(self, lesson: str, case: str, yes: str, no: str) -> float:
        language = self._language
        first, second = language.odds(Prompt(language.encode(lesson), language.encode(case)), [yes, no])
        return first - second

    def _line(self, text: str, limit: int) -> str:
        return self._language.clip(flatten(text[:4000]), limit)
