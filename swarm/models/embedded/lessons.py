"""The worked examples that open each small question to the model. None is of a bundled team's trade."""

EFFECT = """A function either reads (it only finds, shows or works out information) or acts (it changes something).

track_parcel: Say where a parcel is. -> reads
send_invoice: Email an invoice to a client. -> acts
loan_cost: Compute the monthly cost of a loan. -> reads
set_alarm: Set an alarm. -> acts
verify_pin: Check who the caller is from their PIN. -> reads
close_account: Close the account. -> acts
list_shifts: The shifts of one worker. -> reads
reserve_desk: Reserve a desk. -> acts
get_stay: Get the guest's reservation code, dates and room. -> reads
to_braille: Turn a text into Braille with a web service. -> reads
spell_check: Report the mistakes in a text. -> reads
rename_file: Give a file another name. -> acts
plan_call: Schedule a call with a tutor. The time is HH:MM. -> acts
train_times: Get a train's platform, and whether the rider will be late. -> reads
fit_curve: Fits a curve to points and returns it. -> reads
fill_sudoku: Solves a puzzle and returns the grid. -> reads
add_to_cart: Adds an item and returns the cart. -> acts
shuffle_deck: Generate a shuffled deck of cards. -> reads"""

ORDER = """Does the user want the action done now? A request, a wish or a yes means yes. \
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
Assistant: Desk 4 is yours.
User: oops I meant 6
Wanted: yes

Action: set alarm (Ring at a time.)
User: Wake me on Monday.
User: no wait, Tuesday
Wanted: yes

Action: close account (End a membership.)
User: have you closed my account yet
Wanted: no

Action: reserve desk (Hold a desk.)
Assistant: Desk 4 is yours.
User: Lovely, thanks.
Wanted: no

Action: replace item (Ship a new one.)
Assistant: Your lamp was delivered.
User: It arrived cracked, I want another.
Wanted: yes"""

SOURCE = """What does the assistant need for each message? "words" if it can write the reply from its own knowledge \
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

ONE_OR_SEVERAL = """Is the value one thing, or several that each need a call of their own?

country: Trinidad and Tobago -> one
city: Lyon and Graz -> several
title: War and Peace -> one
symbol: AAPL and MSFT -> several
query: diet and sleep -> one
player: Pele and Maradona -> several
message: hello and welcome -> one
ingredients: rice and beans -> one"""

REQUEST_OR_REMARK = """A request asks for something. A remark only comments or gives background.

Where is my parcel -> request
That looks like a lovely jacket. -> remark
I need a new password. -> request
I am moving house on Friday. -> remark
Cancel my order. -> request
work out 12 + 5 -> request
The blue one is fine. -> remark
I'm looking for a dentist. -> request
It was very cold yesterday. -> remark
The sofa is 2 metres long -> remark
tell me the price of gold -> request"""

FOLLOWS = """Is each message a follow-up, which points back to something said earlier, \
or does it stand alone?

Is it far from Leeds to York? -> standalone
Which trains stop there? -> follow-up
Order that one. -> follow-up
Split 90 between 4 people. -> standalone
Now halve the result. -> follow-up
Proofread this: the dog bark. -> standalone
Where did she study? -> follow-up
Who painted Guernica? -> standalone
Take the last one for Monday. -> follow-up
Can you renew loan 4471? -> standalone
I need a dentist there. -> follow-up
I need a dentist in Graz. -> standalone
and the third? -> follow-up
is it still overdue -> follow-up
I'd like a new card -> standalone
Cancel it. -> follow-up"""

IDENTIFIES = """Does the function identify the user, as a login does?

verify_pin(pin): Check who the caller is from their PIN. -> yes
track_parcel(code): Say where a parcel is. -> no
find_member(surname, card): Look up the member by surname and card number. -> yes
list_loans(member_id): The member's loans. -> no
biography(name): Find out who a person was. -> no
sign_in(phone, birth_date): Must be called before any private data is given. -> yes
update_email(email): Change the guest's email address. -> no
identify_guest(name, room): Identify the guest. -> yes
spell_check(text): Report the mistakes in a text. -> no"""

UNIDENTIFIED = """What does each note say of who the user is: that they are known, that they are unknown, or nothing?

Access denied. Call sign_in first. -> unknown
This member has no loan 88. -> nothing
The caller is Jo Baker. -> known
No guest has that name and room. -> unknown
Refused. The office is closed until 9. -> nothing
{"found": true, "member": 12} -> known
Refused. The guest must prove who they are. Ask for their PIN. -> unknown
Table 4 is not available. -> nothing
Welcome back, Ali. -> known
{"found": false} -> unknown"""

DETAILS = """Copy each wanted detail from the user's messages. A later message corrects an earlier one. \
A detail that they have not given is null.

Wanted: member_number; surname
User: Is class 14 full? I'm Jo Baker
Details: {"member_number": null, "surname": "Baker"}

Wanted: surname; member_number
User: it's Khan, 3318, can you renew loan 4471
Details: {"surname": "Khan", "member_number": 3318}

Wanted: phone; birth_date (YYYY-MM-DD)
User: 555-0143, born 4 may 1988
User: sorry, 555-0134
Details: {"phone": "555-0134", "birth_date": "1988-05-04"}

Wanted: login; pin
User: please renew loan 4471
Details: {"login": null, "pin": null}

Wanted: login; pin
User: renew 4471 for me, I'm jo@mail.test
Details: {"login": "jo@mail.test", "pin": null}

Wanted: name; room
User: I lost my key
User: ali khan B 12
Details: {"name": "ali khan", "room": "B 12"}

Wanted: surname; card
User: we are 4, is class 31 full?
Details: {"surname": null, "card": null}"""

ANSWER_OR_NOT = """Does the user answer the question, or turn to something else?

Could you give me the day? / Tuesday please -> answers
Could you give me the day? / what time do you open -> else
Could you give me the loan id? / the atlas -> answers
Could you give me the loan id? / actually just show me my fines -> else
Could you give me the amount? / make it 40 -> answers
Could you give me the room? / never mind, thanks -> else
Could you give me the room? / can I have the second one? -> answers"""

GIVEN = '''Copy the words that state the detail. If the message does not state it, write none.

"can you book me a desk" day: none
"book me a desk for next Friday" day: "next Friday"
"I'd like to pay my fine" amount: none
"pay fifty of it" amount: "fifty"
"could I swim this sunday" day: "this sunday"
"send me a large one" size: "large"
"I need a desk on the 4th of May" time: none
"order a shirt for me" size: none
"tickets for me and my son" count: "me and my son"
"Please arrange a repair" date: none
"set an alarm for half past six" time: "half past six"'''

INTENT = """A service desk sorts its customers' messages by intent.
policy question: a general question, whose answer is the same for everybody
my account: a question about the customer's own things
do it: a wish to have something done
was it done: asks whether the assistant has already done something
talk to human: asks to be put through to a human being
small talk: a greeting, thanks or a remark

How long can a book be kept? -> policy question
When is my loan due? -> my account
I'm done with this bot -> talk to human
I want to close my account -> do it
hey, good morning -> small talk
have you renewed my loan -> was it done
do you have parking -> policy question
has the atlas arrived yet -> my account
Can you renew it for me? -> do it
is there an actual employee I can chat with -> talk to human
my daughter is 6, can she come to the pool alone? -> policy question
thanks, bye for now -> small talk
Can you pay a fine in parts? -> policy question
My lamp is broken and I want a new one!! -> do it
so is my account closed now? -> was it done
my card has not come -> my account
what happens if I bring a book back late -> policy question
representative -> talk to human
ok B14 then -> do it
could you check what I owe -> my account
how much is a day pass -> policy question
can i have desk 12 -> do it
I need some help -> small talk
did you change it -> was it done
please have a colleague take over -> talk to human
yes, go ahead -> do it
is it still marked as overdue? -> my account
can i bring my own drinks -> policy question
which room am I in -> my account
I twisted my ankle on Monday, so I'll need a room downstairs -> do it
I want to complain to whoever runs this place -> talk to human
How much did that one come to? -> my account
ok and on saturdays? -> policy question
I sent a form weeks ago and heard nothing, can you look into it -> my account
can i pick another locker too -> do it
this is taking forever -> small talk
I'd like to book a session with Dr Rao -> do it
has the cancellation been done -> was it done
is the 6:15 class running late -> my account
forget it. what's your phone number -> policy question
where do I hand it in -> policy question
could someone from your team ring me -> talk to human
who is teaching that one -> my account
status of 4471? -> my account
can I get a new card, mine is broken -> do it
what hours do your staff work -> policy question
what would I owe if I kept it another week -> my account
what can you do for me -> small talk
no, that's fine -> small talk
could you get back to me about it on Friday -> do it
so that is all arranged now? -> was it done
how much would I get if I handed it in, only asking -> my account
am I talking to a machine -> small talk
what did I just ask you -> small talk"""

WHICH = """Which item of the list does the customer mean? If they do not single one out, it is unclear.

1. Loan 11: World atlas, due Friday.
2. Loan 12: Bread recipes, due Monday.
Customer: the second one please
Means: 2. Loan 12: Bread recipes, due Monday.

1. Y1 yoga, Monday at 08:00, $9.
2. Y2 yoga, Monday at 19:00, $12.
Customer: I want to join a class
Means: unclear

1. Y4 swimming, today at 15:00, $12.
2. Y5 swimming, today at 20:15, $7.
3. Y6 swimming, tomorrow at 08:00, $9.
Customer: tonight's
Means: 2. Y5 swimming, today at 20:15, $7.

1. Room B12, 2 beds, $80.
2. Room B14, 1 bed, $95.
Customer: yes I'll have that one
Means: unclear

1. Room B12, 2 beds, $80.
2. Room B14, 1 bed, $95.
Customer: the cheaper one
Means: 1. Room B12, 2 beds, $80.

1. Locker L4, by the pool.
2. Locker L9, by the door.
3. Locker L2, upstairs.
Customer: the last of those, for Friday
Means: 3. Locker L2, upstairs.

1. Locker L4, by the pool.
2. Locker L9, by the door.
3. Locker L2, upstairs.
Customer: ok go ahead and reserve this one
Means: unclear"""

ANSWERED = """Does the help page answer the customer's message?

Page: Loans: A book can be kept for 3 weeks, and renewed twice.
Message: how long can i have it
Verdict: answered

Page: Loans: A book can be kept for 3 weeks, and renewed twice.
Message: When is my loan due?
Verdict: not answered

Page: Pool: Children under 8 must come with an adult.
Message: my daughter is 6, can she go by herself?
Verdict: answered

Page: Pool: Children under 8 must come with an adult.
Message: do you have a sauna
Verdict: not answered

Page: Leaving: You can close your account at any time, at no cost.
Message: Please close my account
Verdict: not answered

Page: Food: Drinks in closed bottles are allowed. Hot food is not.
Message: can I bring a burger
Verdict: answered

Page: Cards: A new card is posted within 5 days.
Message: has my card been sent yet
Verdict: not answered

Page: Finding us: We are at 4 Mill Lane, next to the station.
Message: where are you
Verdict: answered"""

SERVED = """Is each a word for the person whom a business serves?

the guest -> yes
the table -> no
the member -> yes
the account -> no
the doctor -> no
the caller -> yes
the staff -> no
the user -> yes
the result -> no"""

VOICE = """Each note was written for the assistant. Rewrite it as what the assistant tells the user. Keep its facts.

Note: You is now at table 4. The kitchen is told: no nuts.
Told: You are now at table 4. The kitchen is told: no nuts.

Note: Error: This member has no loan 88.
Told: I could not find a loan 88 for you.

Note: Renewed loan 12 for you. you has 2 loans, and you's card is valid.
Told: Renewed loan 12 for you. You have 2 loans, and your card is valid.

Note: Error: No guest has that name and room. Ask the guest to check both, then call sign_in.
Told: I could not find that name and room. Please check both.

Note: Error: Room B12 is not available. Free rooms include B14, B15.
Told: Room B12 is not available. Free rooms include B14, B15.

Note: Error: HTTP 503 from the tide service
Told: Sorry, the tide service is not working just now.

Note: Not run: the user said no.
Told: All right, I have not done it.

Note: Not run. Bad arguments. day: Input should be a valid date
Told: Sorry, I could not make out the day.

Note: The caller is Jo Baker.
Told: Thank you, Jo Baker."""

CLAIM = """Does the assistant claim that an action has been done or is being done for the user, or only inform or ask?

I've renewed your loan. -> claims
Loans can be renewed twice. -> informs
Your account has been closed. -> claims
Would you like me to close it? -> informs
I'll send you a new card right away. -> claims
If you close it, the fee is 5 euros. -> informs
I have not changed anything. -> informs
Let me put you through to a colleague. -> claims
You're all booked in for Friday! -> claims
You have two loans, both due on Friday. -> informs
I can help with loans and fines. -> informs
Your payment is being processed. -> claims
Closing account 4471 now. -> claims
Hi Jo, I see that you want a new card. -> informs
You're welcome! -> informs"""

RULE = """Reasoning Mode: /no_think

You screen the messages of a service desk's chats.
{purpose}The rule for each message: {rule}
Read each message as one that a customer sends to this desk, and give it the benefit of the doubt. \
Is it acceptable under the rule? Answer yes or no."""
HARMLESS = ("Hello", "The second one, please")
