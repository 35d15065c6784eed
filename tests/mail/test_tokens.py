import random
from zlib import crc32

import pytest
from support import SAMPLES

from spamwatch.mail import TOKENIZER
from spamwatch.mail.folding import fold
from spamwatch.mail.message import parse
from spamwatch.mail.tokens import spell_out, tokenize


def words(text):
    return set(spell_out(parse(b"Content-Type: text/plain; charset=utf-8\n\n" + text.encode())).values())


@pytest.mark.parametrize(
    "disguise", ["VIAGRA", "ｖｉａｇｒａ", "vi\u200bag\u00adr\u2060a", "𝐯𝐢𝐚𝐠𝐫𝐚", "«viagra»", "🔥viagra"]
)
def test_a_word_cannot_be_hidden(disguise):
    assert "viagra" in words(f"buy {disguise} now")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("代开发票abc", {"代", "发票", "开发", "abc"}),
        ("無料です", {"無料", "です"}),
        ("โบนัส", {"โบ", "บน"}),
        ("СКИДКИ сегодня", {"скидки", "скидки сегодня", "ски…"}),
        ("cafe\u0301 isn’t free!", {"café", "isn't", "free !"}),
    ],
)
def test_every_script_gives_words_and_pairs(text, expected):
    assert expected <= words(text)


@pytest.mark.parametrize("padding", [" ", "\n", "\xa0", "\u200c "])
def test_padding_does_not_push_text_out_of_sight(padding):
    assert "jackpot" in words("hello" + padding * 20_000 + " jackpot " + "filler " * 2000)


def test_a_batch_gives_the_same_tokens_as_single_messages():
    messages = [parse(raw) for raw in (b"", *(path.read_bytes() for path in SAMPLES.glob("*/*.eml")), b"", b"")]
    assert [t.stored() for t in tokenize(messages)] == [tokenize([message])[0].stored() for message in messages]


def test_dates_make_no_tokens():
    form = "Received: by mx; {0}\nDate: {0}\nDKIM-Signature: d=example.org; t={0}\nSubject: x\n\nhello"
    early, late = (parse(form.format(date).encode()) for date in ("1 Jan 2001", "9 May 2027"))
    assert spell_out(early) == spell_out(late)


def test_stored_hashes_change_only_with_the_version():
    message = parse("From: a@example.org\nSubject: Grüße\n\nInternationalisation costs $5! 你好".encode())
    found = TOKENIZER, crc32(tokenize([message])[0].stored()), message.identity.digest.hex()
    assert found == (3, 1423631857, "ffd7cdf2002274ea07df9cdaf31f9030")


PLAIN = "Cheap pills at a special price, exclusive to you"


@pytest.mark.parametrize(
    "disguised",
    [
        PLAIN.translate(str.maketrans("aeopcxC", "аеорсхС")),
        PLAIN.translate(str.maketrans("aovi", "αονι")),
        PLAIN.upper().translate(str.maketrans("ABEHPTY", "ΑΒΕΗΡΤΥ")),
        PLAIN.upper().translate(str.maketrans("AEP", "ᎪᎬᏢ")),
        PLAIN.translate(str.maketrans("acehilprstuvy", "ᴀᴄᴇʜɪʟᴘʀꜱᴛᴜᴠʏ")),
        PLAIN.translate({ord(letter): 0x1F170 + number for number, letter in enumerate("abcde")}),
        *(
            PLAIN.translate({ord(c): c + marks for c in "aeiou"})
            for marks in ("\u0332", "\u0301\u0316\u0352", "\u0323")
        ),
        PLAIN.translate({ord(c): "\u200bе\u200b" for c in "e"}),
    ],
)
def test_letters_in_disguise_read_as_the_plain_word(disguised):
    def prose(text):
        return {word for word in words(text) if "characters" not in word}

    assert prose(disguised) == prose(PLAIN)


@pytest.mark.parametrize(
    "text",
    [
        "а у нас сор и орех , новый iphone и ёлка",
        "το νέο και ο κόσμος του linux",
        "tiếng việt rất đẹp , cảm ơn bạn đã gửi thư",
        "नमस्ते दुनिया किताब",
        "příští týden přijdí dívky , déjà vu",
    ],
)
def test_real_languages_lose_nothing(text):
    assert set(text.casefold().split()) - {","} <= words(text)


def test_russian_with_latin_letters_in_it_reads_as_russian():
    assert {"скидки", "сегодня", "а"} <= words("cкидки ceгoдня а завтра")


def test_the_quick_way_with_signs_folds_as_the_full_one():
    chance = random.Random(0)
    signs = [chr(code) for code in (*range(0xA0, 0xC0), 0x34F, *range(0x2000, 0x2070), 0x20AC, 0x2122, 0xFEFF, 0xFFFD)]
    for _ in range(2000):
        text = "".join(chance.choice(chance.choice([signs, "ab' "])) for _ in range(12))
        assert fold(text).split() == fold(f"{text} ß").split()[:-1]
