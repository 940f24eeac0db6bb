"""From text to the words that ranked search indexes and looks for."""

import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts where spaces don't mark words.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003134f]+"
)
_SIGNS = re.compile(r"(?<=[A-Za-z])(\+\+|#)(?!\w)")
MONTHS = tuple(
    """january february march april may june july august september october november
    december""".split()  # noqa: SIM905
)
_STOPWORDS = frozenset(
    """a about after all also am an and any are as at be been before being both but by can could d
    did do does doing for from had has have having he her hers him his how i if in into is it its
    ll m me might my of on or our re s she should so some t than that the their them then there
    these they this those to up us ve was we were what when where which while who whom whose why
    will with would you your""".split()  # noqa: SIM905
)
# Not "ate", whose stem is "at".
_IRREGULAR = """become/became begin/began/begun break/broke/broken bring/brought build/built
    buy/bought catch/caught choose/chose/chosen come/came draw/drew/drawn drink/drank/drunk
    drive/drove/driven eat/eaten fall/fell/fallen feed/fed feel/felt fight/fought find/found
    fly/flew/flown forget/forgot/forgotten get/got/gotten give/gave/given go/went/gone
    grow/grew/grown hear/heard hide/hid/hidden hold/held keep/kept know/knew/known lead/led
    leave/left lend/lent lose/lost make/made mean/meant meet/met pay/paid ride/rode/ridden
    run/ran say/said see/saw/seen sell/sold send/sent shoot/shot sing/sang/sung sit/sat
    sleep/slept speak/spoke/spoken spend/spent stand/stood steal/stole/stolen swim/swam/swum
    take/took/taken teach/taught tell/told think/thought throw/threw/thrown
    understand/understood wake/woke/woken wear/wore/worn win/won write/wrote/written
    child/children man/men woman/women person/people foot/feet tooth/teeth mouse/mice"""
_FORMS = {form: group.split("/") for group in _IRREGULAR.split() for form in group.split("/")}
_MOST_TERMS = 64
MOST_QUERY = 8000


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    return " " + " ".join([*run, *(run[n : n + 2] for n in range(len(run) - 1))]) + " "


def indexed(text: str) -> str:
    """With names like C++ made words, and unspaced scripts cut into characters and pairs."""
    text = unicodedata.normalize("NFKC", text).replace("\0", " ")
    text = _SIGNS.sub(lambda match: "sharp" if match[0] == "#" else "plusplus", text)
    return text if text.isascii() else _UNSPACED.sub(_pairs, text)


def date(at: str) -> str:
    return f"{int(at[8:10])} {MONTHS[int(at[5:7]) - 1]} {at[:4]}"


def terms(query: str) -> list[str]:
    """The words that tell records apart. It is never read as syntax, so any text will do."""
    spaced = "".join(
        c if unicodedata.category(c)[0] in "LNM" else " " for c in indexed(query[:MOST_QUERY])
    )
    words = list(dict.fromkeys(spaced.lower().split()))
    return ([word for word in words if word not in _STOPWORDS] or words)[:_MOST_TERMS]


def forms(term: str) -> list[str]:
    """With those that stemming doesn't reach, like "bought" for "buy"."""
    return _FORMS.get(term, [term])
