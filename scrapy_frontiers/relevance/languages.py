"""The commonest words of some languages: to leave out of a topic, and to guess by."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Collection

_COMMON = {
    "en": "the of and to in is that for with as was on are by this from it or an be at which"
    " a i about all any how what have has not but their its they we you were been",
    "ro": "și si şi în de la cu din pe un o este sunt pentru care mai sau că ca să sa nu al ale"
    " despre lui prin fost acest această",
    "de": "der die das und ist von mit den zu ein eine im für auf nicht sich dem des über auch",
    "fr": "le la les de des du et est un une pour dans que qui sur pas au avec ce sont",
    "es": "el la los las de del y en es un una por con para que se al como sobre más",
    "it": "il lo la gli le di del della e è un una per con che non sono nel dei sul",
    "pt": "o os as de do da dos das e em um uma para com que não no na por são",
    "nl": "de het een en van op met voor zijn dat niet aan ook naar bij",
    "ru": "и в во не на с со что как а по к из у за от о об для это или но при",
}
COMMON_WORDS = {language: frozenset(words.split()) for language, words in _COMMON.items()}
CYRILLIC = frozenset({"ru", "russian", "sr", "serbian"})

_ENOUGH = 3


def guess(words: set[str]) -> tuple[str, ...]:
    """The languages that a set of words may be in: all, if they give no sign."""
    hits = {language: len(common & words) for language, common in COMMON_WORDS.items()}
    best = max(hits.values())
    if best < _ENOUGH:
        return tuple(hits)
    return tuple(language for language, count in hits.items() if count > 0.6 * best)


def stop_words(words: Collection[str]) -> frozenset[str]:
    """The words to ignore in a text. French "son" is no reason to ignore the English."""
    hits = {language: len(common.intersection(words)) for language, common in COMMON_WORDS.items()}
    best = max(hits, key=hits.__getitem__)
    return COMMON_WORDS[best if hits[best] > 1 or best == "ru" else "en"]
