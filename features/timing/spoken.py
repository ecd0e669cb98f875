"""A written word as it is spoken: `$2.50` is `two dollars fifty`."""

import re
import unicodedata

CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
SIGNS = {"%": " percent ", "&": " and ", "+": " plus ", "@": " at ", "=": " equals "}
ABBREVIATIONS = {"mr": "mister", "mrs": "missus", "dr": "doctor", "vs": "versus"}
LONGEST_NUMBER = 15  # digits; a longer one is read out digit by digit
YEARS = range(1100, 2100)
DIGITS = {"zh": "零一二三四五六七八九"}  # for languages that num2words lacks

_NUMBER = re.compile(
    r"(?P<currency>[$£€])?(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
    r"(?:\.(?P<fraction>\d+)|:(?P<minutes>\d\d)(?!\d)|(?P<suffix>st|nd|rd|th|'?s)\b)?",
    re.ASCII,
)
_TOKEN = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)*")


def spoken_tokens(word: str, language: str = "en") -> list[str]:
    """Lower-case tokens of letters and apostrophes. Empty for a word that has no sound, such as `!`."""
    text = unicodedata.normalize("NFKC", word).lower().replace("’", "'")
    if language != "en":
        text = re.sub(r"[0-9]+", lambda match: f" {_say(match[0], language)} ", text)
        # Thai and Indic vowels are combining marks, which a regular expression takes for no letters.
        kept = (sign if sign == "'" or unicodedata.category(sign)[0] in "LM" else " " for sign in text)
        return [token.strip("'") for token in "".join(kept).split() if any(map(str.isalpha, token))]
    text = _NUMBER.sub(lambda match: f" {_english(match)} ", text).translate(str.maketrans(SIGNS))
    return [ABBREVIATIONS.get(token, token) for token in _TOKEN.findall(text)]


def without_accents(token: str) -> str:
    return unicodedata.normalize("NFKD", token).encode("ascii", "ignore").decode()


def _english(number: re.Match[str]) -> str:
    whole, fraction, minutes, suffix = number.group("whole", "fraction", "minutes", "suffix")
    digits = whole.replace(",", "")
    if number["currency"]:
        unit = CURRENCIES[number["currency"]] + ("" if digits == "1" else "s")
        cents = (fraction or "").ljust(2, "0").lstrip("0")
        return f"{_say(digits)} {unit} {cents and _say(cents)}"
    if fraction:
        return f"{_say(digits)} point {' '.join(map(_say, fraction))}"
    if minutes:
        past = "o'clock" if minutes == "00" else _say(minutes)
        return f"{_say(digits.lstrip('0') or '0')} {past}"
    if suffix in ("st", "nd", "rd", "th"):
        return _say(digits, form="ordinal")
    said = _say(digits, form="year" if len(whole) == 4 and int(whole) in YEARS else "cardinal")
    return re.sub("ys$", "ies", f"{said}s") if suffix else said


def _say(digits: str, language: str = "en", form: str = "cardinal") -> str:
    from num2words import num2words

    if language in DIGITS:
        return " ".join(DIGITS[language][int(digit)] for digit in digits)
    if len(digits) > LONGEST_NUMBER or (len(digits) > 1 and digits.startswith("0")):
        return " ".join(
            "oh" if digit == "0" and language == "en" else _say(digit, language) for digit in digits
        )
    said: str = num2words(int(digits), lang=language, to=form)
    return said.replace(" and ", " ") if language == "en" else said
