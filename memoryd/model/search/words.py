"""From text to the words that ranked search indexes and looks for."""

import re
import unicodedata
from itertools import pairwise

VERSION = "2"
"""Of what is indexed. An index of another version is made again."""

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts where spaces don't mark words.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003134f]+"
)
_SIGNS = re.compile(r"(?<=[A-Za-z])(\+\+|#)(?!\w)")
# Accents, the vowel marks of Hebrew and Arabic, and what only shapes a word. In other scripts a
# mark makes another letter.
_MARKS = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640"
    "\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed\u200c\u200d\u2060\ufe00-\ufe0f]"
)
# Letters that Unicode doesn't take apart, and those that Arabic and Persian keyboards differ in.
_LETTERS = str.maketrans(
    dict(
        zip("łøđħŧ\u0131ð\u06cc\u0649\u06a9\u0671", "lodhtid\u064a\u064a\u0643\u0627", strict=True)
    )
    | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[0-9])(?=[A-Z][a-z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_MIXED_CASE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9][a-z0-9]*+[A-Z][A-Za-z0-9]*+")
_COMPOUND = re.compile(r"[^\W_]++(?>[._/:@-]++[^\W_]++)*+")
_ORDINAL = re.compile(r"(\d+)(?:st|nd|rd|th)")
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
_MOST_TERMS, _MOST_PAIRS = 64, 16
MOST_QUERY = 8000


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    return " " + " ".join([*run, *(run[n : n + 2] for n in range(len(run) - 1))]) + " "


def folded(text: str) -> str:
    """Without case and accents."""
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", _MARKS.sub("", apart).translate(_LETTERS))


def _with_parts(match: re.Match[str]) -> str:
    parts = _HUMP.sub(" ", match[0])
    return parts if parts == match[0] else f"{match[0]} {parts}"


def indexed(text: str) -> str:
    """Folded, with names like C++ made words, and with the parts of those like `fetchTotals`.

    Unspaced scripts are cut into characters and pairs. After a change here, raise `VERSION`.
    """
    text = unicodedata.normalize("NFKC", text).replace("\0", " ").encode(errors="replace").decode()
    text = _SIGNS.sub(lambda match: "sharp" if match[0] == "#" else "plusplus", text)
    text = folded(_MIXED_CASE.sub(_with_parts, text))
    return text if text.isascii() else _UNSPACED.sub(_pairs, text)


def date(at: str) -> str:
    return f"{int(at[8:10])} {MONTHS[int(at[5:7]) - 1]} {at[:4]}"


def _split(text: str) -> list[str]:
    return "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in text).split()


def terms(query: str) -> list[str]:
    """The words that tell records apart. It is never read as syntax, so any text will do."""
    words = list(dict.fromkeys(_split(indexed(query[:MOST_QUERY]))))
    return ([word for word in words if word not in _STOPWORDS] or words)[:_MOST_TERMS]


def wanted(query: str) -> list[list[str]]:
    """Each thing to look for, in all its forms. A form of several words needs them in order.

    An identifier such as `2.1.4` or `fetch_totals` counts whole, besides its parts.
    """
    found = list(map(_forms, terms(query)))
    for name in _COMPOUND.findall(query[:MOST_QUERY]):
        parts = _split(folded(_HUMP.sub(" ", name)))
        if len(parts) > 1 and not _UNSPACED.search(name) and len(found) < 2 * _MOST_TERMS:
            found.append([" ".join(parts[:_MOST_TERMS])])
    return found


def pairs(query: str) -> list[str]:
    """Each two words that stand side by side, unless one of them says little."""
    found = pairwise(_split(folded(query[:MOST_QUERY])))
    telling = (" ".join(pair) for pair in found if _STOPWORDS.isdisjoint(pair))
    return [pair for pair in dict.fromkeys(telling) if not _UNSPACED.search(pair)][:_MOST_PAIRS]


def _forms(term: str) -> list[str]:
    """With those that stemming doesn't reach, like "bought" for "buy" and "3" for "3rd"."""
    if ordinal := _ORDINAL.fullmatch(term):
        return [term, ordinal[1]]
    return _FORMS.get(term, [term])
