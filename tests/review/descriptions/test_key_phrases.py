"""Key phrases and names for columns of sentences."""

import numpy as np
import pyarrow as pa
import pytest

from dclk.review.descriptions.evidence import Partition
from dclk.review.descriptions.phrases.key_phrases import find_key_phrases
from dclk.review.descriptions.variables import Text


def key_phrases(*clusters):
    """Each cluster's texts are repeated, with a number and a stop after them."""
    texts = [f"{text}. {count}" for cluster in clusters for count in range(8) for text in cluster]
    labels = np.repeat(np.arange(len(clusters)), [8 * len(cluster) for cluster in clusters])
    return find_key_phrases(
        Text("text", pa.chunked_array([texts])), Partition(labels, len(clusters))
    )


def test_phrases_read_like_labels():
    broken, rates, pin, top_up = key_phrases(
        ["My card is not working", "Why isn't the card working?", "Help, my card isn't working"],
        ["What is the exchange rate?", "Are your exchange rates fair", "I need the exchange rate"],
        ["How do I change my PIN?", "I want to change the PIN", "Changing a PIN for my card"],
        ["I can't top up", "Sadly I can't top up by card", "Why can't I, I can't top up"],
    )
    assert [each.names[0] for each in (broken, rates, pin, top_up)] == [
        *("card not working", "exchange rate", "change PIN", "can't top up")
    ]
    assert not any("rate" in phrase for phrase in rates.phrases[1:])


def test_a_summary_says_how_common_its_best_word_is():
    refunds, _ = key_phrases(
        ["Refund it", "A refund", "It was refunded", "Hello"],
        ["Lunch", "Lunch", "Refund lunch"] * 3,
    )
    assert refunds.told("note") == 'note: "refund" ("refund" in 75% against 33%)'


@pytest.mark.parametrize(
    ("texts", "names"),
    [
        (
            ["Ma carte ne fonctionne pas", "Quel est le taux de change ?"],
            ["carte ne fonctionne pas", "taux de change"],
        ),
        (
            ["Meine Karte funktioniert nicht", "Wie ist der Wechselkurs?"],
            ["Karte funktioniert nicht", "Wechselkurs"],
        ),
        (["Моя карта не работает", "Хочу закрыть счёт"], ["карта не работает", "закрыть счёт"]),
        (["我的银行卡不能用了", "我想注销账户"], ["银行卡不能用", "注销账户"]),
        (["カードが使えません", "口座を解約したい"], ["カードが使えません", "口座を解約"]),
        (["Karta nie działa", "Kurs wymiany"], ["karta nie działa", "kurs wymiany"]),
    ],
    ids=["French", "German", "Russian", "Chinese", "Japanese", "Polish"],
)
def test_other_languages(texts, names):
    assert [each.names[0] for each in key_phrases(*([text] for text in texts))] == names


def test_addresses_and_numbers_are_no_phrases():
    found, _ = key_phrases(
        ["Invoice 4711 from jo@example.org https://example.org/x"], ["Lunch menu"]
    )
    assert found.phrases == ("invoice",)


def test_chance_makes_no_phrase():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("bcdfgklm"), 6)) for _ in range(80)]
    texts = [" ".join(rng.choice(words, 8)) for _ in range(400)]
    column = Text("text", pa.chunked_array([[*texts, None, ""]]))
    found = find_key_phrases(column, Partition(rng.integers(-1, 12, 402), 13))
    assert [each.phrases for each in found] == [()] * 13
