"""Reading a customer's plain yes or no.

A yes may move money, so no model judges it. It must be made only of the words below, and anything else is no approval.
"""

import re
import unicodedata

_YES = (
    "yes|y|yeah|yep|yup|sure|ok|okay|approve|approved|i approve|confirm|confirmed|i confirm|go ahead|do it|proceed|"
    "please do|of course|👍|✅|sí|si|claro|vale|sim|oui|d'accord|ja|sì|da|evet|kyllä|ναι|да|так|نعم|أجل|כן|"
    "हाँ|हां|はい|是|是的|好|好的|确认|確認|네|예"
)
_NO = (
    "no|n|nope|nah|don't|do not|don't do it|do not do it|decline|deny|cancel that|👎|❌|não|nao|non|nein|nee|nej|nei|"
    "nie|ne|hayır|όχι|нет|ні|لا|לא|नहीं|いいえ|不|不要|不是|아니요"
)
_POLITE = (
    "please|pls|thanks|thank you|por favor|gracias|obrigado|obrigada|merci|s'il vous plaît|bitte|danke|grazie|"
    "per favore|graag|пожалуйста|спасибо|شكرا|من فضلك|お願いします|谢谢"
)
_PUNCTUATION = re.compile(r"[\s.,!¡\"“”。，、！،\ufe0f\U0001f3fb-\U0001f3ff]+")
LONGEST = 80


def plain_verdict(text: str) -> bool | None:
    """None for anything but a plain yes or no, such as a question or "yes, but"."""
    if len(text) > LONGEST:
        return None
    words = _PUNCTUATION.sub(" ", unicodedata.normalize("NFC", text).lower().replace("’", "'")).strip() + " "
    for verdict, said in ((True, _YES), (False, _NO)):
        if re.fullmatch(f"(({_POLITE}) )*({said}) (({said}|{_POLITE}) )*", words):
            return verdict
    return None
